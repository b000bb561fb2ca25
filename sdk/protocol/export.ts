/**
 * What an export is, over HTTP and in the SDK alike: a read from the start to where the partitions ended when it
 * began, reduced to what a publish takes. So it ends however fast the topics grow.
 * `overtaken.ts` adds the messages that have meanwhile taken the place of those.
 */
import type { Cursor, ManyCursor, MessagePlace } from './cursor.js';
import type { ExportedIds } from './exported-ids.js';
import { isReservedHeader } from './names.js';

/** Yields the messages of each page. `ends` holds the last sequence to export from each partition. */
export async function* exportPages<Message>(
  ends: number[],
  nextPage: () => Promise<{ messages: Message[]; cursor: Cursor; upToDate: boolean }>,
  placeOf: (message: Message) => MessagePlace,
): AsyncGenerator<Message[]> {
  for (;;) {
    const { messages, cursor, upToDate } = await nextPage();
    yield messages.filter((message) => placeOf(message).sequence <= ends[placeOf(message).partition]);
    if (upToDate || (cursor as ManyCursor).positions.every((position, index) => position >= ends[index])) return;
  }
}

/**
 * An import numbers its messages anew, so `replaces` would name the wrong one there. An export therefore writes an
 * edit as an ordinary message, and leaves a retraction out.
 */
export function isRetraction(replaces: number | undefined, payload: Uint8Array): boolean {
  return replaces !== undefined && payload.length === 0;
}

/** The fields that an export changes. It drops the gateway's own headers, and marks an id that it has seen before. */
export function exportedFields(
  topic: string,
  { publisher, id, headers = {} }: { publisher?: string; id?: string; headers?: Record<string, string> },
  ids: ExportedIds,
): { headers: Record<string, string>; dedupe?: false } {
  const own = Object.fromEntries(Object.entries(headers).filter(([name]) => !isReservedHeader(name)));
  return ids.repeats(topic, publisher, id) ? { headers: own, dedupe: false } : { headers: own };
}
