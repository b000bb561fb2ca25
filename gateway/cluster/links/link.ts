/** Calls to another node. A link is never reopened: once it fails, so does every call on it, in order. */
import { randomFillSync } from 'node:crypto';
import { addAbortListener } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { type SecureContext, TLSSocket } from 'node:tls';
import { deserialize } from 'node:v8';
import { type ClientOptions, WebSocket } from 'ws';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { NodeAddress } from '../../../storage/api/replication.js';
import {
  FrameWriter,
  GOODBYE,
  HANDSHAKE_TIMEOUT_MS,
  LINK_PATH,
  LINK_PROTOCOL,
  type LinkKeys,
  MAX_FRAME_BYTES,
  Moved,
  NONCE_HEADER,
  newNonce,
  PROOF_HEADER,
  type Reply,
  type Request,
  watchLiveness,
} from './link-protocol.js';

export function linkLost(): TopicmuxError {
  return new TopicmuxError('unavailable', 'The node that had this request stopped answering. Try again.');
}

export class NodeLink {
  /** Rejects with what went wrong, in words for the operator. */
  readonly opened: Promise<void>;
  readonly #socket: WebSocket;
  readonly #calls = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  #frames: FrameWriter<Request> | undefined;
  #lastId = GOODBYE;
  #lastLane = 0;
  #ending = false;

  constructor({ id, url }: NodeAddress, keys: LinkKeys, secureContext: SecureContext | undefined) {
    const nonce = newNonce();
    let hidden = false;
    const socket = new WebSocket(url + LINK_PATH, LINK_PROTOCOL, {
      headers: { [NONCE_HEADER]: nonce, [PROOF_HEADER]: keys.prove(['open', id, nonce]) },
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
      perMessageDeflate: false,
      maxPayload: MAX_FRAME_BYTES,
      secureContext,
      generateMask: (mask: Buffer) => (hidden ? mask.fill(0) : randomFillSync(mask)),
    } as ClientOptions);
    this.#socket = socket;
    this.opened = new Promise((resolve, reject) => {
      socket.on('error', reject).once('upgrade', ({ headers, socket: stream }: IncomingMessage) => {
        this.#frames = new FrameWriter(socket, stream);
        // With no proxy that can read the stream, a mask of zeros saves both nodes a pass over every byte.
        hidden = stream instanceof TLSSocket || stream.remoteAddress === stream.localAddress;
        socket.once('open', () => {
          if (!keys.accepts(['accept', id, nonce], String(headers[PROOF_HEADER]))) {
            reject(new Error('What answers there is not that node'));
            return socket.terminate();
          }
          socket.send(keys.prove(['confirm', id, String(headers[NONCE_HEADER])]));
          socket.on('message', (frame: Buffer) => this.#receive(frame));
          watchLiveness(socket);
          resolve();
        });
      });
    });
    socket.once('close', () => {
      for (const call of this.#calls.values()) call.reject(linkLost());
      this.#calls.clear();
    });
  }

  /** Whether it takes no more calls. */
  get closed(): boolean {
    return this.#ending || this.#socket.readyState > WebSocket.OPEN;
  }

  /** A number for a new lane. The other node refuses a partition's older lanes once it has seen a newer one. */
  nextLane(): number {
    return ++this.#lastLane;
  }

  /** When `cancel` aborts, the other node is told, and its answer is still awaited. When `abandon` does, it is not. */
  call(
    method: string,
    args: unknown[],
    signals: { cancel?: AbortSignal; abandon?: AbortSignal } = {},
  ): Promise<unknown> {
    if (this.closed) return Promise.reject(new Moved());
    const id = ++this.#lastId;
    if (method === 'publish') this.#frames?.gather([id, method, args]);
    else this.#frames?.send([id, method, args]);
    const answer = new Promise<unknown>((resolve, reject) => this.#calls.set(id, { resolve, reject }));
    const cancelling = signals.cancel && addAbortListener(signals.cancel, () => this.#frames?.send([id]));
    const abandoning =
      signals.abandon &&
      addAbortListener(signals.abandon, () => {
        this.#frames?.send([id]);
        this.#calls.get(id)?.reject(linkLost());
        this.#calls.delete(id);
      });
    return answer.finally(() => {
      cancelling?.[Symbol.dispose]();
      abandoning?.[Symbol.dispose]();
    });
  }

  close(): void {
    this.#socket.terminate();
  }

  #receive(frame: Buffer): void {
    let replies: Reply[];
    try {
      replies = deserialize(frame);
    } catch {
      this.close();
      return;
    }
    for (const reply of replies) this.#settle(reply);
  }

  #settle([id, outcome]: Reply): void {
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (outcome === 'moved') call?.reject(new Moved());
    else if ('error' in outcome) call?.reject(TopicmuxError.fromJSON(outcome.error));
    else call?.resolve(outcome.value);
    this.#ending ||= id === GOODBYE;
    if (this.#ending && this.#calls.size === 0) this.#socket.close();
  }
}
