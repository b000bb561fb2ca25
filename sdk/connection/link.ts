/**
 * One socket, from its opening to its end.
 *
 * Invariant: `ended` is called exactly once, and nothing is reported after it. Silence is counted in ticks of a
 * timer rather than by the clock, so that a pause of this process is not blamed on the gateway.
 */
import { Reader } from '../protocol/bytes.js';
import { type ErrorBody, TopicmuxError } from '../protocol/errors.js';
import { ClientFrame, type Hello, jsonFrame, ServerFrame, startFrame, type Welcome } from '../protocol/frames.js';
import type { Socket } from './socket.js';

/** How a link ended. After a `goodbye`, the gateway has answered every request that had an effect. */
export type Ending = 'goodbye' | 'silence' | 'lost';

export interface LinkListener {
  welcomed(): void;
  frame(type: number, id: number, reader: Reader): void;
  ended(error: TopicmuxError, ending: Ending): void;
}

const TICKS_PER_PING = 2;
const SILENT_TICKS_ALLOWED = 4;

export function errorFrom(body: unknown): TopicmuxError {
  return TopicmuxError.fromJSON(body as ErrorBody);
}

export class Link {
  /** Set before `welcomed` is called. */
  welcome!: Welcome;
  /** The latest deadline for resending a batch that the gateway has sent (see `Welcome.keepUntil`). */
  keepUntil = 0;
  ticks = 0;
  readonly #socket: Socket;
  readonly #timer: ReturnType<typeof setInterval>;
  #listener: LinkListener | undefined;
  #silentTicks = 0;

  constructor(
    socket: Socket,
    readonly url: string,
    hello: Hello,
    heartbeatMs: number,
    listener: LinkListener,
  ) {
    this.#socket = socket;
    this.#listener = listener;
    this.#timer = setInterval(() => this.#tick(), heartbeatMs / TICKS_PER_PING);
    socket.onopen = () => this.send(jsonFrame(ClientFrame.Hello, 0, hello));
    if (socket.binaryType === 'nodebuffer' && socket.on) {
      socket.on('message', ({ buffer, byteOffset, length }) =>
        this.#receive(new Uint8Array(buffer, byteOffset, length)),
      );
    } else {
      socket.binaryType = 'arraybuffer';
      socket.onmessage = ({ data }) =>
        this.#receive(new Uint8Array(typeof data === 'string' ? [] : (data as ArrayBuffer)));
    }
    socket.onerror = ({ message }) => this.#lose(message || 'the socket failed', 'lost');
    socket.onclose = ({ code }) => this.#lose(`the socket closed with code ${code}`, 'lost');
  }

  send(frame: Uint8Array): void {
    if (this.#listener) this.#socket.send(frame);
  }

  end(error: TopicmuxError, ending: Ending): void {
    const listener = this.#listener;
    if (!listener) return;
    this.#listener = undefined;
    clearInterval(this.#timer);
    if (ending === 'silence' && this.#socket.terminate) this.#socket.terminate();
    else this.#socket.close(1000);
    listener.ended(error, ending);
  }

  #lose(reason: string, ending: Ending, cause?: unknown): void {
    const message = `No connection to ${this.url}: ${reason}. Check the address, and that the gateway is running.`;
    this.end(new TopicmuxError('unavailable', message, { cause }), ending);
  }

  #tick(): void {
    this.ticks++;
    if (++this.#silentTicks >= SILENT_TICKS_ALLOWED) this.#lose('it does not answer', 'silence');
    else if (this.welcome && this.ticks % TICKS_PER_PING === 0) this.send(startFrame(ClientFrame.Ping, 0).view());
  }

  #receive(frame: Uint8Array): void {
    if (!this.#listener) return;
    this.#silentTicks = 0;
    try {
      const reader = new Reader(frame);
      const type = reader.byte();
      const id = reader.number();
      if (type === ServerFrame.Goodbye) this.end(errorFrom(reader.json()), 'goodbye');
      else if (type === ServerFrame.Pong) this.keepUntil = reader.number();
      else if (this.welcome) this.#listener.frame(type, id, reader);
      else if (type === ServerFrame.Welcome) {
        this.welcome = reader.json() as Welcome;
        this.keepUntil = this.welcome.keepUntil;
        this.#listener.welcomed();
      }
    } catch (cause) {
      this.#lose('it sent a frame that this client cannot read', 'lost', cause);
    }
  }
}
