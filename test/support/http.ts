/** A small HTTP client for tests. It never throws for a status: tests assert on what came back. */

export const ADMIN_KEY = 'the-admin-key-of-tests';

export interface RequestOptions {
  /** The bearer credential; null sends none. */
  key?: string | null;
  tenant?: string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export class Http {
  readonly #url: string;
  readonly #defaults: RequestOptions;

  constructor(url: string, defaults: RequestOptions = { key: ADMIN_KEY }) {
    this.#url = url;
    this.#defaults = defaults;
  }

  /** The same client under another credential. */
  as(key: string | null, tenant?: string) {
    return new Http(this.#url, { key, tenant });
  }

  /** A string or bytes are sent as they are, and any other body as JSON. The answer's `body` is parsed if JSON. */
  async request(method: string, path: string, body?: unknown, options: RequestOptions = {}) {
    const { key, tenant, headers, signal } = { ...this.#defaults, ...options };
    const raw = body === undefined || typeof body === 'string' || body instanceof Uint8Array;
    const response = await fetch(this.#url + path, {
      method,
      signal,
      body: raw ? body : JSON.stringify(body),
      headers: {
        ...(key && { authorization: `Bearer ${key}` }),
        ...(tenant !== undefined && { 'topicmux-tenant': tenant }),
        ...(!raw && { 'content-type': 'application/json' }),
        ...headers,
      },
    });
    const text = await response.text();
    const json = text !== '' && response.headers.get('content-type')?.startsWith('application/json');
    return { status: response.status, headers: response.headers, text, body: json ? JSON.parse(text) : text };
  }

  get(path: string, options?: RequestOptions) {
    return this.request('GET', path, undefined, options);
  }

  post(path: string, body?: unknown, options?: RequestOptions) {
    return this.request('POST', path, body, options);
  }

  put(path: string, body?: unknown, options?: RequestOptions) {
    return this.request('PUT', path, body, options);
  }

  delete(path: string, options?: RequestOptions) {
    return this.request('DELETE', path, undefined, options);
  }
}
