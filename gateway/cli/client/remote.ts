/** The gateway's public HTTP API, as the commands use it. Every failure is a `TopicmuxError` with a one-line remedy. */
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../../../sdk/index.js';
import { type ErrorBody, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Target } from './target.js';
import { UsageError } from './usage.js';

export type Query = Record<string, string | number | boolean | undefined>;
type Method = 'GET' | 'PUT' | 'POST' | 'DELETE';

export interface Request {
  query?: Query;
  /** A buffer is sent as it is. */
  body?: object | Buffer;
  /** `application/json` unless given. */
  contentType?: string;
}

const CONNECT_TIMEOUT_MS = 10_000;
/** Longer than the longest wait that a request can ask for. */
const SILENCE_TIMEOUT_MS = 90_000;
/** Far above any page. It stops a wrong address from filling the memory. */
const MAX_ANSWER_BYTES = 2 ** 29;

/** A template tag for a path: each value stays one segment of it. */
export function route(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  if (values.includes('')) throw new UsageError('A name or an id is empty. Is a shell variable unset?');
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export class Remote {
  readonly #target: Target;
  readonly #origin: string;

  constructor(target: Target) {
    this.#target = target;
    this.#origin = target.url.origin + this.#prefix;
  }

  get tenant(): string {
    return this.#target.tenant ?? 'default';
  }

  get #prefix(): string {
    return this.#target.url.pathname.replace(/\/+$/, '');
  }

  /** For answers without payloads: parsing would round a payload's large integers. */
  async call<T>(method: Method, path: string, request?: Request): Promise<T> {
    return JSON.parse((await this.text(method, path, request)).toString());
  }

  async text(method: Method, path: string, request?: Request): Promise<Buffer> {
    return this.#collect(await this.#open(method, path, request));
  }

  /** The body of a GET as it arrives. It throws if the answer is cut short. */
  async *stream(path: string, query: Query): AsyncGenerator<Buffer> {
    const response = await this.#open('GET', path, { query });
    // Turn off the timeout, because a slow reader of our output may keep the socket idle for any time.
    response.setTimeout(0);
    yield* this.#chunks(response);
  }

  /** An SDK client, for what only a socket does. The caller closes it. */
  async connect(): Promise<Client> {
    const { key, tenant } = this.#target;
    return (await import('../../../sdk/index.js')).connect({ url: this.#origin, key, tenant });
  }

  /** Waits and retries after `rate_limited`. That is safe, because such a request stored nothing. */
  async #open(method: Method, path: string, request: Request = {}): Promise<IncomingMessage> {
    for (;;) {
      const response = await this.#send(method, path, request);
      const status = response.statusCode ?? 0;
      const isJson = /json/.test(response.headers['content-type'] ?? '');
      if (isJson && status < 300) return response;
      const error = isJson ? errorIn(await this.#collect(response)) : undefined;
      if (!isJson) response.destroy();
      if (!error) throw this.#stranger(status);
      // The URL has a path prefix, but no proxy removed it, so the gateway found no such route.
      if (error.code === 'not_found' && this.#prefix && error.message.includes(` ${this.#prefix}/`))
        throw this.#stranger(status);
      if (error.code === 'unauthorized') throw this.#keyRefused(error);
      if (error.code !== 'rate_limited') throw TopicmuxError.fromJSON(error);
      await sleep(error.retryAfterMs ?? 1000);
    }
  }

  async #send(
    method: Method,
    path: string,
    { query = {}, body, contentType = 'application/json' }: Request,
  ): Promise<IncomingMessage> {
    const { url, key, tenant } = this.#target;
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`).join('&');
    const content = body === undefined || Buffer.isBuffer(body) ? body : JSON.stringify(body);
    const headers = {
      authorization: `Bearer ${key}`,
      ...(tenant !== undefined && { 'topicmux-tenant': tenant }),
      ...(content !== undefined && { 'content-type': contentType }),
    };
    const send = url.protocol === 'https:' ? (await import('node:https')).request : httpRequest;
    return new Promise((resolve, reject) => {
      const options = { method, headers, path: this.#prefix + path + (search && `?${search}`) };
      const outgoing = send(url.origin, { ...options, timeout: CONNECT_TIMEOUT_MS }, resolve);
      // This one takes effect once the socket has connected.
      outgoing.setTimeout(SILENCE_TIMEOUT_MS);
      outgoing.on('timeout', () => outgoing.destroy(Object.assign(new Error('timeout'), { code: 'ETIMEDOUT' })));
      outgoing.on('error', (error) => reject(this.#unreachable(error, method))).end(content);
    });
  }

  async *#chunks(response: IncomingMessage): AsyncGenerator<Buffer> {
    try {
      yield* response;
    } catch (cause) {
      const message = `The answer from ${this.#origin} was cut short. Check the gateway's log, and try again.`;
      throw new TopicmuxError('unavailable', message, { cause });
    }
  }

  async #collect(response: IncomingMessage): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of this.#chunks(response)) {
      bytes += chunk.length;
      if (bytes > MAX_ANSWER_BYTES) throw this.#stranger(response.statusCode ?? 0);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  #keyRefused({ code, message, requestId }: ErrorBody): TopicmuxError {
    const refusal = `${this.#origin} refused the key in ${this.#target.keySource}. ${message}`;
    return new TopicmuxError(code, `${refusal} Pass another with --key or TOPICMUX_KEY.`, { requestId });
  }

  #stranger(status: number): TopicmuxError {
    // A proxy answers 502 to 504 while the gateway behind it restarts.
    const code = status >= 502 && status <= 504 ? 'unavailable' : status === 413 ? 'too_large' : 'not_found';
    return new TopicmuxError(
      code,
      `${this.#origin} answered ${status}, and not as topicmux does. Check --url or TOPICMUX_URL.`,
    );
  }

  #unreachable(cause: NodeJS.ErrnoException, method: Method): TopicmuxError {
    const { code = '' } = cause;
    const failure = (problem: string, remedy: string): TopicmuxError =>
      new TopicmuxError('unavailable', `Cannot reach ${this.#origin}: ${problem}. ${remedy}.`, { cause });
    const check = 'Check --url or TOPICMUX_URL';
    if (code === 'ECONNREFUSED')
      return failure('nothing listens there', `${check}, or start a gateway with "topicmux serve"`);
    if (code === 'ENOTFOUND' || code === 'EAI_AGAIN') return failure('that host name is not known', check);
    if (code === 'EPROTO') return failure('it does not speak TLS', 'Use http:// in its address');
    if (/CERT|SIGNATURE/.test(code)) {
      return failure(`its certificate is not trusted (${cause.message})`, 'Name its authority in NODE_EXTRA_CA_CERTS');
    }
    if (!['ECONNRESET', 'EPIPE', 'ETIMEDOUT'].includes(code)) return failure(code || cause.message, check);
    const problem = code === 'ETIMEDOUT' ? 'it did not answer in time' : 'it closed the connection';
    const caution = method === 'GET' ? '' : ', so the request may or may not have taken effect';
    return failure(problem + caution, `${check}; a gateway that serves TLS needs https://`);
  }
}

function errorIn(body: Buffer): ErrorBody | undefined {
  try {
    const { error } = JSON.parse(body.toString());
    return typeof error.code === 'string' && typeof error.message === 'string' ? error : undefined;
  } catch {
    return undefined;
  }
}
