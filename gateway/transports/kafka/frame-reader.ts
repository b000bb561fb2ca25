/** Takes frames from a socket, one at a time. The socket is read only on demand, so TCP holds back a fast sender. */
import type { Socket } from 'node:net';
import { formatSize } from '../../codec/units.js';
import { malformedRequest } from './wire/bytes.js';

export class FrameReader {
  readonly #socket: Socket;
  #unread: Buffer = Buffer.alloc(0);
  #wake: (() => void) | undefined;
  #stopped = false;

  constructor(socket: Socket) {
    this.#socket = socket;
    socket.on('readable', () => (this.#stopped ? socket.read() : this.#wake?.()));
    socket.once('close', () => this.#wake?.());
  }

  /** The length of the next frame, or undefined at the end. */
  async length(maxBytes: number): Promise<number | undefined> {
    const length = (await this.take(4))?.readInt32BE();
    if (length === undefined || (length >= 0 && length <= maxBytes)) return length;
    throw malformedRequest(`it claims ${length} bytes, and the limit is ${formatSize(maxBytes)}`);
  }

  /** Undefined if the socket ends first. */
  async take(length: number): Promise<Buffer | undefined> {
    if (this.#stopped) return undefined;
    if (this.#unread.length >= length) return this.#cut(length);
    const whole = Buffer.allocUnsafe(length);
    for (let filled = 0; ; ) {
      filled += this.#cut(length - filled).copy(whole, filled);
      if (filled === length) return whole;
      const chunk: Buffer | null = this.#socket.read();
      if (chunk) this.#unread = chunk;
      else if (this.#socket.destroyed) return undefined;
      else await this.#readable();
      if (this.#stopped) return undefined;
    }
  }

  /** Discards what comes from now on. Closing a socket that has unread bytes could lose the last answers. */
  stop(): void {
    this.#stopped = true;
    this.#socket.read();
    this.#wake?.();
  }

  #readable(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  #cut(length: number): Buffer {
    const front = this.#unread.subarray(0, length);
    this.#unread = this.#unread.subarray(length);
    return front;
  }
}
