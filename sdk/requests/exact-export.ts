/** An exact export and its import. They go over HTTP, since they are far larger than a socket's requests may be. */
import type { Settings } from '../connection/options.js';
import { TopicmuxError } from '../protocol/errors.js';
import { type ImportState, importInParts, type TextChunks } from '../protocol/exact-export.js';

async function call(settings: Settings, path: string, query: object, init: RequestInit): Promise<Response> {
  const { urls, key, tenant } = settings;
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const headers = { authorization: `Bearer ${key}`, ...(tenant && { 'topicmux-tenant': tenant }) };
  let failure: unknown;
  for (const url of urls) {
    const response = await fetch(new URL(`${path}?${new URLSearchParams(given)}`, url.replace('ws', 'http')), {
      ...init,
      headers,
    }).catch((error) => {
      init.signal?.throwIfAborted();
      failure = error;
    });
    if (!response) continue;
    if (response.ok) return response;
    const { error } = (await response.json().catch(() => ({}))) as { error?: TopicmuxError };
    if (error?.code === 'rate_limited') {
      await new Promise((resolve) => setTimeout(resolve, error.retryAfterMs));
      return call(settings, path, query, init);
    }
    if (error?.code) throw TopicmuxError.fromJSON(error);
    failure = response.status;
  }
  throw new TopicmuxError('unavailable', `No gateway answered over HTTP: ${failure}`, { cause: failure });
}

export async function* exportExact(
  settings: Settings,
  query: object,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const reader = (await call(settings, 'export', query, { signal })).body?.getReader();
  try {
    for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) yield chunk.value;
  } catch (cause) {
    signal?.throwIfAborted();
    throw new TopicmuxError('unavailable', 'The export was cut short. Make it again.', { cause });
  } finally {
    reader?.cancel().catch(() => {});
  }
}

export function importExact(settings: Settings, chunks: TextChunks, signal?: AbortSignal): Promise<ImportState> {
  return importInParts(chunks, async (body, query) => {
    const response = await call(settings, 'import', query, { method: 'POST', body, signal });
    return response.json() as Promise<ImportState>;
  });
}
