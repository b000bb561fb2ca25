/** What `connect` takes, and the checks that all options objects share. */
import { quote, TopicmuxError } from '../protocol/errors.js';
import { type SocketClass, socketUrl } from './socket.js';
import { type Abortable, MAX_TIMER_MS } from './waiting.js';

export interface ConnectOptions extends Abortable {
  /** The gateway's `http(s)://` or `ws(s)://` address, or those of several nodes of one cluster. */
  url: string | URL | readonly (string | URL)[];
  /** The admin key or a tenant's key. Give exactly one of `key`, `token` and `getToken`. */
  key?: string;
  /** A token that is never renewed: the client closes when it expires. */
  token?: string;
  /**
   * Called for each connection, and again before its token expires. If it throws, or returns anything but a valid
   * token, the client tries again later. To close the client, throw a `TopicmuxError` with the code `unauthorized`,
   * `token_expired` or `forbidden`.
   */
  getToken?: () => string | Promise<string>;
  /** With the admin key: the tenant to act on, in place of `default`. */
  tenant?: string;
  /** How often to ping (5,000). A gateway that is silent for twice as long is given up for the next address. */
  heartbeatMs?: number;
  /** The most that unacknowledged publishes may take (256 MiB). Past it, `publish` rejects with `rate_limited`. */
  maxBufferedBytes?: number;
  /** The class to use in place of the platform's. */
  WebSocket?: SocketClass;
}

export interface Settings extends ConnectOptions {
  urls: string[];
  heartbeatMs: number;
  maxBufferedBytes: number;
}

const CONNECT_OPTIONS = 'url key token getToken tenant heartbeatMs maxBufferedBytes WebSocket signal'.split(' ');

export function invalid(message: string): TopicmuxError {
  return new TopicmuxError('invalid_request', message);
}

/**
 * Refuses the arguments that follow a method's last one, because ignoring them would change what the call does.
 * A method collects them with `...extra: []`, which also makes passing one a type error.
 */
export function checkNoMoreArguments(extra: readonly unknown[]): void {
  if (extra.some((argument) => argument !== undefined)) {
    throw invalid('The call has more arguments than it takes. Options, if it has any, go together in one object.');
  }
}

/** `Date`, `Map`, `Array` and so on. `Object` for a plain object and for an instance of the caller's own class. */
export function kindOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice('[object '.length, -1);
}

/** A `Map`, a `Date` or a bare signal has no properties of its own, so it would pass for an empty set of options. */
export function checkOptions<T extends object>(options: T): T {
  if (options?.constructor !== Object && kindOf(options) !== 'Object') {
    throw invalid(`Options must be a plain object, not ${kindOf(options)}.`);
  }
  const { signal } = options as Abortable;
  if (signal !== undefined && signal !== null && typeof signal.aborted !== 'boolean') {
    throw invalid("signal must be an AbortSignal, such as an AbortController's signal.");
  }
  return options;
}

/** A mistyped option is refused, because ignoring it would change what the call does. */
export function checkOptionNames(options: object, known: readonly string[]): void {
  for (const name in checkOptions(options)) {
    if (!known.includes(name)) throw invalid(`${quote(name)} is not an option here. Use ${known.join(', ')}.`);
  }
}

/** Adds a method's own fields to the caller's options, and refuses an option that one of them would overwrite. */
export function withOwn<T extends object, Own extends object>(options: T, own: Own | undefined): T & Own {
  for (const name in own) if (name in options) throw invalid(`${quote(name)} is not an option here. Leave it out.`);
  return { ...options, ...(own as Own) };
}

/** For a call whose only option is `signal`. */
export function signalOf(options: Abortable): AbortSignal | undefined {
  checkOptionNames(options, ['signal']);
  return options.signal;
}

export function checkPositive(name: string, value: number, max = Number.MAX_SAFE_INTEGER): number {
  if (Number.isInteger(value) && value > 0 && value <= max) return value;
  throw invalid(`${name} must be a whole number from 1 to ${max}.`);
}

/** A credential that was read from a file often ends in a newline. */
export function cleanCredential(credential: unknown): string {
  if (typeof credential === 'string' && credential.trim()) return credential.trim();
  throw new TopicmuxError('unauthorized', 'A key, a token, or what getToken returns must be a non-empty string.');
}

export function settingsOf(options: ConnectOptions): Settings {
  checkOptionNames(options, CONNECT_OPTIONS);
  const { url, key, token, getToken, heartbeatMs = 5000, maxBufferedBytes = 256 * 2 ** 20 } = options;
  const urls = [url].flat().map(socketUrl);
  if (urls.length === 0) throw invalid('Give at least one address as url.');
  const credentials = [key, token, getToken].filter((given) => given !== undefined).length;
  if (credentials === 0) throw new TopicmuxError('unauthorized', 'Give a credential: key, token or getToken.');
  if (credentials > 1) throw invalid('Give only one of key, token and getToken.');
  if (getToken !== undefined && typeof getToken !== 'function') throw invalid('getToken must be a function.');
  return {
    ...options,
    urls,
    heartbeatMs: checkPositive('heartbeatMs', heartbeatMs, MAX_TIMER_MS >> 4),
    maxBufferedBytes: checkPositive('maxBufferedBytes', maxBufferedBytes),
  };
}
