/**
 * The link between two nodes: a WebSocket on the gateway's own port, whose frames are structured clones of lists of
 * requests or of replies.
 *
 * Invariant: no frame is read before its sender has proved that it holds the store's secret and an admin key. The
 * caller's proof is in its upgrade request, and the callee's in the answer. Both cover the id of the node that was
 * called and a nonce of the caller's; the caller's first frame then answers a nonce of the callee's.
 */
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { serialize } from 'node:v8';
import type { WebSocket } from 'ws';
import { type ErrorBody, TopicmuxError } from '../../../sdk/protocol/errors.js';

export const LINK_PATH = '/v1/cluster';
/** The WebSocket subprotocol. Nodes that differ in it cannot form a cluster. */
export const LINK_PROTOCOL = 'topicmux-link-2';
export const HANDSHAKE_TIMEOUT_MS = 3000;
export const MAX_FRAME_BYTES = 2 ** 30;
export const NONCE_HEADER = 'topicmux-nonce';
export const PROOF_HEADER = 'topicmux-proof';
const PING_MS = 1000;
const MISSED_PINGS = 10;

/** A call, or with only its id, the cancellation of one. */
export type Request = [id: number, method?: string, args?: unknown[]];
export type Reply = [id: number, outcome: { value: unknown } | { error: ErrorBody } | 'moved'];

/** The id of a reply that says to make no more calls on the link, and to close it once the rest are answered. */
export const GOODBYE = 0;

/** The node does not own the partition, and has done nothing. The call is safe to make elsewhere. */
export class Moved extends Error {}

/** Makes a failure to answer count as a move, so that the route tries again. */
export function asMoved(error: unknown): never {
  throw error instanceof TopicmuxError && error.code === 'unavailable' && error.retryable ? new Moved() : error;
}

export function newNonce(): string {
  return randomBytes(24).toString('base64url');
}

type Statement = [step: 'open' | 'accept' | 'confirm', callee: string, nonce: string];

export class LinkKeys {
  readonly #keys: Buffer[];

  constructor(secret: Buffer, adminKeys: readonly string[]) {
    this.#keys = adminKeys.map((key) => createHmac('sha256', secret).update(key).digest());
  }

  /** One proof for each admin key, so that nodes need share only one during a rotation. */
  prove(statement: Statement): string {
    return this.#keys.map((key) => createHmac('sha256', key).update(statement.join(' ')).digest('hex')).join(',');
  }

  accepts(statement: Statement, proofs: string): boolean {
    const split = (text: string): Buffer[] => text.split(',').map((proof) => Buffer.from(proof, 'hex'));
    const offered = split(proofs);
    return split(this.prove(statement)).some((own) =>
      offered.some((other) => other.length === own.length && timingSafeEqual(own, other)),
    );
  }
}

/** Sends one end's requests or replies, in order. */
export class FrameWriter<Item extends Request | Reply> {
  readonly #socket: WebSocket;
  readonly #stream: Duplex;
  readonly #gathered: Item[] = [];

  constructor(socket: WebSocket, stream: Duplex) {
    this.#socket = socket;
    this.#stream = stream;
  }

  /** It clones the item at once, and throws if it cannot. The frames of one tick share a write. */
  send(item: Item): void {
    this.#flush();
    if (this.#stream.writableCorked === 0) {
      this.#stream.cork();
      process.nextTick(() => this.#stream.uncork());
    }
    this.#socket.send(serialize([item]));
  }

  /**
   * The items of one tick share a frame, so this one must not change meanwhile. It is for publishes, where a client's
   * batch becomes a small call for each partition, and one commit answers many.
   */
  gather(item: Item): void {
    if (this.#gathered.push(item) === 1) process.nextTick(() => this.#flush());
  }

  #flush(): void {
    if (this.#gathered.length > 0) this.#socket.send(serialize(this.#gathered.splice(0)));
  }
}

/** Cuts off a peer that has gone silent. It counts pings, not time, so a pause of this node is not held against it. */
export function watchLiveness(socket: WebSocket): void {
  let missed = 0;
  const heard = (): void => {
    missed = 0;
  };
  const timer = setInterval(() => (++missed > MISSED_PINGS ? socket.terminate() : socket.ping()), PING_MS);
  socket.on('pong', heard).on('message', heard);
  socket.once('close', () => clearInterval(timer));
}
