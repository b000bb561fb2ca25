/** Answers other nodes' calls. A link's calls start in the order in which they were sent. */
import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { deserialize, serialize } from 'node:v8';
import { type WebSocket, WebSocketServer } from 'ws';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { toTopicmuxError } from '../../core/api/errors.js';
import type { Log } from '../../core/api/services.js';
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

/** Serves one link. The signal aborts when the caller has cancelled or gone. */
export type Service = (method: string, args: unknown[], signal: () => AbortSignal) => unknown;

interface Options {
  self: { readonly id: string };
  keys: LinkKeys;
  log: Log;
  open(): Service;
}

export class LinkServer {
  readonly path = LINK_PATH;
  readonly #options: Options;
  readonly #upgrader = new WebSocketServer({ noServer: true, perMessageDeflate: false, maxPayload: MAX_FRAME_BYTES });
  #closed = false;

  constructor(options: Options) {
    this.#options = options;
  }

  /** Takes the socket, or returns why not. */
  upgrade(request: IncomingMessage, stream: Duplex, head: Buffer): TopicmuxError | undefined {
    const { self, keys } = this.#options;
    const node = self.id;
    const { headers } = request;
    if (this.#closed) return new TopicmuxError('unavailable', 'This node is leaving the cluster.');
    const callerNonce = String(headers[NONCE_HEADER]);
    if (!keys.accepts(['open', node, callerNonce], String(headers[PROOF_HEADER]))) {
      return new TopicmuxError('unauthorized', 'Only a node with the same admin key can link to this one.');
    }
    if (headers['sec-websocket-protocol'] !== LINK_PROTOCOL) {
      return new TopicmuxError('invalid_request', `This node speaks ${LINK_PROTOCOL}. Run one version on all nodes.`);
    }
    const nonce = newNonce();
    const answer = (lines: string[]): void => {
      lines.push(`${NONCE_HEADER}: ${nonce}`, `${PROOF_HEADER}: ${keys.prove(['accept', node, callerNonce])}`);
    };
    this.#upgrader.on('headers', answer);
    this.#upgrader.handleUpgrade(request, stream, head, (socket) => this.#await(socket, stream, node, nonce));
    this.#upgrader.off('headers', answer);
    return undefined;
  }

  /** Says goodbye, and lets the node at the other end close each link, so that calls on their way get an answer. */
  close(): void {
    this.#closed = true;
    for (const socket of this.#upgrader.clients) {
      const timer = setTimeout(() => socket.terminate(), HANDSHAKE_TIMEOUT_MS / 3);
      socket.once('close', () => clearTimeout(timer)).send(serialize([[GOODBYE, 'moved']] satisfies Reply[]));
    }
  }

  #await(socket: WebSocket, stream: Duplex, node: string, nonce: string): void {
    const { keys } = this.#options;
    const timer = setTimeout(() => socket.terminate(), HANDSHAKE_TIMEOUT_MS);
    socket.on('error', () => {}).once('close', () => clearTimeout(timer));
    socket.once('message', (proof: Buffer) => {
      clearTimeout(timer);
      if (keys.accepts(['confirm', node, nonce], proof.toString('latin1', 0, 2 ** 16))) this.#serve(socket, stream);
      else socket.terminate();
    });
  }

  #serve(socket: WebSocket, stream: Duplex): void {
    const service = this.#options.open();
    const cancellable = new Map<number, AbortController>();
    const frames = new FrameWriter<Reply>(socket, stream);
    const answer = async (id: number, method: string, args: unknown[]): Promise<void> => {
      const signal = (): AbortSignal => {
        const controller = cancellable.get(id) ?? new AbortController();
        cancellable.set(id, controller);
        return controller.signal;
      };
      try {
        const value = await service(method, args, signal);
        if (method === 'publish') frames.gather([id, { value }]);
        else frames.send([id, { value }]);
      } catch (cause) {
        if (cause instanceof Moved) return frames.send([id, 'moved']);
        const error = toTopicmuxError(cause);
        const cancelled = cancellable.get(id)?.signal.aborted;
        if (error.code === 'internal' && !cancelled)
          this.#options.log.error('A forwarded call failed', { error: cause });
        frames.send([id, { error: error.toJSON() }]);
      } finally {
        cancellable.delete(id);
      }
    };
    watchLiveness(socket);
    socket.on('message', (frame: Buffer) => {
      let requests: Request[];
      try {
        requests = deserialize(frame);
      } catch (error) {
        this.#options.log.error('Cannot read what another node sent', { error });
        return socket.terminate();
      }
      for (const [id, method, args = []] of requests) {
        if (method === undefined) cancellable.get(id)?.abort();
        else void answer(id, method, args);
      }
    });
    socket.once('close', () => {
      for (const controller of cancellable.values()) controller.abort();
    });
  }
}
