/**
 * Reads request bodies.
 *
 * Invariant: the bodies in memory fit one budget, of which a tenant can take no more than is still free. Only bytes
 * that have arrived count, so a slow sender holds no more than it has sent.
 */
import type { IncomingMessage } from 'node:http';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import type { Limits } from '../config.js';
import { tooLarge } from '../core/errors.js';
import { asParty, type Party } from '../core/fairness/party.js';
import { checkJson, hasByteOrderMark, MARK_BYTES, skipSpace } from '../core/json-scan.js';
import { SharedMemory } from '../core/shared-memory.js';

const BUDGET_IN_REQUESTS = 16;
/** A socket's own buffers hold as much, so a body this small is never turned away. */
const SMALL_BODY_BYTES = 64 * 1024;
/** The body of an operation is parsed in one go. */
const MAX_SETTINGS_BYTES = 2 ** 20;

export interface BodyLimit {
  maxBytes: number;
  error(): TopicmuxError;
}

export class BodyReader {
  readonly #limits: Limits;
  readonly #memory: SharedMemory;

  constructor(limits: Limits) {
    this.#limits = limits;
    this.#memory = new SharedMemory(BUDGET_IN_REQUESTS * limits.requestBytes);
  }

  /** Reads the body, and counts it until `work` has settled. The limit on any request applies beside `own`. */
  async use<T>(
    request: IncomingMessage,
    party: Party,
    own: BodyLimit | undefined,
    work: (body: Buffer) => Promise<T>,
  ): Promise<T> {
    const { requestBytes } = this.#limits;
    const general = {
      maxBytes: requestBytes,
      error: () => tooLarge('The request', requestBytes, '--max-request-size'),
    };
    const limit = own && own.maxBytes < requestBytes ? own : general;
    const encoding = request.headers['content-encoding'] ?? 'identity';
    if (encoding.toLowerCase() !== 'identity') {
      throw new TopicmuxError('invalid_request', `The body is encoded as ${quote(encoding)}. Send it uncompressed.`);
    }
    if (Number(request.headers['content-length']) > limit.maxBytes) throw limit.error();

    let size = 0;
    try {
      const body = await collect(request, (bytes) => {
        size += bytes;
        this.#memory.count(party, bytes);
        if (size > limit.maxBytes) return limit.error();
        if (size <= SMALL_BODY_BYTES || !this.#memory.isOverShare(party)) return undefined;
        const message = 'Too many large requests are under way. Send fewer at a time.';
        return new TopicmuxError('rate_limited', message, { retryAfterMs: 1000 });
      });
      return await work(body);
    } finally {
      this.#memory.count(party, -size);
    }
  }

  /** Reads an operation's body, whatever its declared type. An empty one is undefined. */
  json(request: IncomingMessage, who: Party | number): Promise<unknown> {
    const error = (): TopicmuxError => new TopicmuxError('too_large', 'The body is over 1MiB. Send less.');
    return this.use(request, asParty(who), { maxBytes: MAX_SETTINGS_BYTES, error }, async (raw) => {
      const body = withoutByteOrderMark(raw);
      if (skipSpace(body, 0, body.length) === body.length) return undefined;
      checkJson(body, 0, body.length, Math.max(this.#limits.jsonDepth, 16));
      return JSON.parse(body.toString());
    });
  }
}

/** After a refusal the rest of the body is read and dropped, so that the client gets to see the answer. */
function collect(request: IncomingMessage, admit: (bytes: number) => TopicmuxError | undefined): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const stop = (): void => void request.off('data', onData).off('end', onEnd).off('close', onClose);
    const onData = (chunk: Buffer): void => {
      chunks.push(chunk);
      const refusal = admit(chunk.length);
      if (!refusal) return;
      stop();
      reject(refusal);
    };
    const onEnd = (): void => {
      stop();
      resolve(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks));
    };
    const onClose = (): void => {
      stop();
      reject(new TopicmuxError('invalid_request', 'The connection closed before the body was complete.'));
    };
    if (request.destroyed) onClose();
    else request.on('data', onData).on('end', onEnd).on('close', onClose);
  });
}

/** JSON as editors and shells save it, in UTF-8 with no mark. Windows PowerShell writes UTF-16. */
export function withoutByteOrderMark(body: Buffer): Buffer {
  if (hasByteOrderMark(body, 0)) return body.subarray(MARK_BYTES);
  const mark = body.length >= 2 ? body.readUInt16BE(0) : 0;
  if (mark !== 0xfffe && mark !== 0xfeff) return body;
  try {
    return Buffer.from(new TextDecoder(mark === 0xfffe ? 'utf-16le' : 'utf-16be', { fatal: true }).decode(body));
  } catch {
    throw new TopicmuxError('invalid_request', 'The body begins like UTF-16 but is not. Save it as UTF-8.');
  }
}
