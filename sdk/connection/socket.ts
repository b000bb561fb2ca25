/**
 * Finds a WebSocket class, and the address to give it. A bundle for Node takes in `ws`, and one for browsers does not.
 */
import { TopicmuxError } from '../protocol/errors.js';
import { SOCKET_PATH } from '../protocol/frames.js';

/** What the client needs of a WebSocket. Browsers and the `ws` package both have it. */
export interface Socket {
  binaryType: string;
  onopen: (() => void) | null;
  onmessage: ((event: { data: unknown }) => void) | null;
  onerror: ((event: { message?: string }) => void) | null;
  onclose: ((event: { code: number }) => void) | null;
  send(frame: Uint8Array): void;
  close(code?: number): void;
  /** Only in `ws`: closes without waiting for the other side. */
  terminate?(): void;
  /** Only in `ws`: gives each frame as it was read, without making an event or a copy. */
  on?(event: 'message', listener: (data: Uint8Array) => void): void;
}

/** A class like the browser's `WebSocket`. */
export type SocketClass = new (url: string) => object;
type WsClass = new (url: string, options: object) => Socket;
export type OpenSocket = (url: string) => Socket;

const LOOPBACK = /^ws:\/\/(localhost|127(\.\d+){3}|\[::1\])[:/]/;

/** The socket's address, from the gateway's. A path is kept, for a gateway behind a proxy. */
export function socketUrl(address: string | URL): string {
  const text = String(address).trim();
  try {
    if (!/^(http|ws)s?:\/\//i.test(text)) throw new TypeError('Unknown scheme');
    const url = new URL(text.replace(/^http/i, 'ws'));
    const path = url.pathname.replace(/\/+$/, '');
    return `${url.protocol}//${url.host}${path.endsWith(SOCKET_PATH) ? path : path + SOCKET_PATH}`;
  } catch {
    // The text is not shown: it may be a key that was passed in the wrong place.
    throw new TopicmuxError('invalid_request', 'Give the gateway\'s address as url, such as "http://127.0.0.1:4884".');
  }
}

export async function socketOpener(custom: SocketClass | undefined): Promise<OpenSocket> {
  const host = globalThis as { WebSocket?: SocketClass; process?: { versions?: { node?: string } } };
  let reason = '';
  if (!custom && host.process?.versions?.node) {
    try {
      // Bundlers follow only a literal name, and `browser` in package.json empties this one for a browser.
      // The cast keeps Node's types out of the SDK.
      const { WebSocket }: { WebSocket?: WsClass } = await import('ws' as string);
      if (WebSocket) return wsOpener(WebSocket);
    } catch (error) {
      reason = `, and "ws" did not load (${error})`;
    }
  }
  const Class = custom ?? host.WebSocket;
  if (Class) return (url) => new Class(url) as Socket;
  throw new TopicmuxError('invalid_request', `There is no WebSocket here${reason}. Pass the WebSocket option.`);
}

function wsOpener(Class: WsClass): OpenSocket {
  return (url) => {
    // Masking protects proxies that can read the stream. Where there can be none, a mask of zeros saves both sides
    // a pass over every byte.
    const hidden = url.startsWith('wss:') || LOOPBACK.test(url);
    const generateMask = hidden ? (mask: Uint8Array): unknown => mask.fill(0) : undefined;
    return new Class(url, { perMessageDeflate: false, maxPayload: 0, closeTimeout: 1000, generateMask });
  };
}
