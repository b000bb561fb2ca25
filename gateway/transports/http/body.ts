/**
 * Reads request bodies.
 *
 * Invariant: all bodies in memory fit one budget (see `SharedMemory`). Only bytes that have arrived count, so a slow
 * sender holds no more than it has sent. A compressed body is also counted and limited by its inflated size.
 */

import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import { createGunzip } from 'node:zlib';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { checkJson, skipSpace } from '../../codec/json-scan.js';
import { toUtf8 } from '../../codec/text.js';
import type { Caller } from '../../core/api/caller.js';
import type { Limits } from '../../core/api/config.js';
import { tooLarge } from '../../core/api/errors.js';
import type { Scheduler } from '../../scheduling/scheduler.js';
import { SharedMemory } from '../../scheduling/shared-memory.js';

const BUDGET_IN_REQUESTS = 16;
/** A body this small is accepted even when others have used up the budget: a socket's buffers hold as much anyway. */
const SMALL_BODY_BYTES = 64 * 1024;
/** An operation's body is parsed without yielding to the event loop, so it must be small. */
const MAX_SETTINGS_BYTES = 2 ** 20;

export interface BodyLimit {
  maxBytes: number;
  error(): TopicmuxError;
}

/** Counts more bytes against the budget until the request has been answered. */
type Hold = (bytes: number) => void;

export class BodyReader {
  readonly #limits: Limits;
  readonly #scheduler: Scheduler;
  readonly #memory: SharedMemory;
  readonly #generalLimit: BodyLimit;

  constructor(limits: Limits, scheduler: Scheduler) {
    const { requestBytes } = limits;
    this.#limits = limits;
    this.#scheduler = scheduler;
    this.#memory = new SharedMemory(BUDGET_IN_REQUESTS * requestBytes);
    this.#generalLimit = {
      maxBytes: requestBytes,
      error: () => tooLarge('The request', requestBytes, '--max-request-size'),
    };
  }

  /** Reads the body, and counts it until `work` has settled. The lower of `own` and the request limit applies. */
  async use<T>(
    request: IncomingMessage,
    caller: Caller,
    own: BodyLimit | undefined,
    work: (body: Buffer, hold: Hold) => Promise<T>,
  ): Promise<T> {
    const limit = own && own.maxBytes < this.#generalLimit.maxBytes ? own : this.#generalLimit;
    const gzipped = isGzipped(request);
    // Compression can make a payload slightly larger.
    const sentLimit = gzipped ? this.#generalLimit : limit;
    const sentBytes = Number(request.headers['content-length']);
    if (sentBytes > sentLimit.maxBytes) throw sentLimit.error();

    let heldBytes = 0;
    const hold: Hold = (bytes) => {
      heldBytes += bytes;
      this.#memory.count(caller, bytes);
    };
    const gather = ({ maxBytes, error }: BodyLimit): Gatherer => {
      const chunks: Buffer[] = [];
      let size = 0;
      const add = (chunk: Buffer): void => {
        chunks.push(chunk);
        size += chunk.length;
        hold(chunk.length);
        if (size > maxBytes) throw error();
        this.#requireRoom(caller, size);
      };
      return { add, join: () => (chunks.length === 1 ? chunks[0] : Buffer.concat(chunks.splice(0))) };
    };
    try {
      // A small body usually comes with its headers, and then there is nothing to wait for.
      if (sentBytes > 0 && request.readableLength === sentBytes && !gzipped && !request.destroyed) {
        hold(sentBytes);
        this.#requireRoom(caller, sentBytes);
        return await work(request.read(sentBytes), hold);
      }
      let gathered = gather(sentLimit);
      await collect(request, caller, gathered);
      if (gzipped && heldBytes > 0) gathered = await inflate(gathered.join(), caller, this.#scheduler, gather(limit));
      if (caller.subject !== undefined) await this.#scheduler.takeTurn(caller);
      return await work(gathered.join(), hold);
    } finally {
      hold(-heldBytes);
    }
  }

  /** Reads an operation's body, whatever its declared type. An empty one is undefined. */
  json(request: IncomingMessage, caller: Caller): Promise<unknown> {
    const error = (): TopicmuxError => new TopicmuxError('too_large', 'The body is over 1MiB. Send less.');
    return this.use(request, caller, { maxBytes: MAX_SETTINGS_BYTES, error }, async (raw) => {
      const body = toUtf8(raw);
      if (skipSpace(body, 0, body.length) === body.length) return undefined;
      checkJson(body, 0, body.length, Math.max(this.#limits.jsonDepth, 16));
      return JSON.parse(body.toString());
    });
  }

  /** Like `use`, for a body that is text. */
  text<T>(request: IncomingMessage, caller: Caller, work: (body: string) => Promise<T>): Promise<T> {
    return this.use(request, caller, undefined, (raw) => {
      const body = toUtf8(raw);
      if (isUtf8(body)) return work(body.toString());
      throw new TopicmuxError(
        'invalid_request',
        'The body is not UTF-8. If it is gzipped, add Content-Encoding: gzip.',
      );
    });
  }

  #requireRoom(caller: Caller, bodyBytes: number): void {
    const memory = this.#memory;
    const full =
      bodyBytes > SMALL_BODY_BYTES
        ? memory.isOverShare(caller)
        : caller.subject !== undefined && memory.heldBytes(caller) > memory.maxSubjectBytes + SMALL_BODY_BYTES;
    if (!full) return;
    const message = 'Too many large requests are under way. Send fewer at a time.';
    throw new TopicmuxError('rate_limited', message, { retryAfterMs: 1000 });
  }
}

interface Gatherer {
  /** Throws to refuse the body. */
  add(chunk: Buffer): void;
  join(): Buffer;
}

function isGzipped({ headers }: IncomingMessage): boolean {
  const encoding = headers['content-encoding'];
  if (!encoding || /^identity$/i.test(encoding)) return false;
  if (/^(x-)?gzip$/i.test(encoding)) return true;
  throw new TopicmuxError(
    'invalid_request',
    `The body is encoded as ${quote(encoding)}. Send it as gzip, or uncompressed.`,
  );
}

/** After a refusal the rest of the body is read and dropped, so that the client gets to see the answer. */
function collect(request: IncomingMessage, caller: Caller, into: Gatherer): Promise<void> {
  return new Promise((resolve, reject) => {
    let stopWatching: (() => void) | undefined;
    const finish = (error?: unknown): void => {
      request.off('data', onData).off('end', finish).off('close', onClose);
      stopWatching?.();
      if (error) reject(error);
      else resolve();
    };
    const onData = (chunk: Buffer): void => {
      try {
        into.add(chunk);
        // Watch the credential only if more is to come. Most bodies arrive in one chunk, and skip that cost.
        if (chunk.length !== Number(request.headers['content-length'])) stopWatching ??= caller.onInvalid(finish);
      } catch (error) {
        finish(error);
      }
    };
    const onClose = (): void =>
      finish(new TopicmuxError('invalid_request', 'The connection closed before the body was complete.'));
    if (request.destroyed) onClose();
    else request.on('data', onData).on('end', finish).on('close', onClose);
  });
}

/** Waits for a turn after each chunk, because inflating runs on the thread pool that also syncs the log. */
async function inflate(compressed: Buffer, caller: Caller, scheduler: Scheduler, into: Gatherer): Promise<Gatherer> {
  const damaged = (cause: string): TopicmuxError =>
    new TopicmuxError('invalid_request', `The body is declared as gzip, but is not valid gzip: ${cause}.`);
  const gunzip = createGunzip({ chunkSize: SMALL_BODY_BYTES });
  try {
    for await (const chunk of gunzip.end(compressed)) {
      into.add(chunk);
      await scheduler.takeTurn(caller);
      caller.assertValid();
    }
  } catch (error) {
    throw error instanceof TopicmuxError ? error : damaged((error as Error).message);
  }
  // zlib ignores whatever follows the compressed data.
  if (gunzip.bytesWritten < compressed.length) throw damaged('other bytes follow its end');
  return into;
}
