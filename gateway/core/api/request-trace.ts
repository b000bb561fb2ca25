/**
 * One request as the log knows it. Every refusal passes here on its way to a client, and gets the request's id.
 *
 * Invariant: a line holds only what the gateway has chosen itself, and the name of a tenant that has authenticated.
 */
import { randomUUID } from 'node:crypto';
import type { Transport } from '../../../sdk/protocol/connections.js';
import { type ErrorBody, type ErrorCode, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { toTopicmuxError } from './errors.js';
import type { Services } from './services.js';

export interface Requester {
  readonly tenant: { readonly name: string };
  readonly actor: string;
}

export interface TracedRequest {
  /** If the client has been given one already. */
  id?: string;
  transport: Transport;
  /** From a fixed list. It is never the client's own text. */
  operation: string;
  caller?: Requester;
  /** Its id in the list of connections. */
  connection?: string;
}

/** These have many causes, which only the message tells apart. Their messages put all of a user's text in quotes. */
const WITH_REASON = new Set<ErrorCode>([
  'unauthorized',
  'forbidden',
  'quota_exceeded',
  'rate_limited',
  'too_large',
  'unavailable',
]);
const QUOTED = /"(?:[^"\\]|\\.)*"?/gs;

const requesters = new WeakMap<Error, Requester>();

/** Notes whose credential an error is about, for a request that fails before it has a caller. */
export function attribute(error: TopicmuxError, requester: Requester | undefined): TopicmuxError {
  if (requester) requesters.set(error, { tenant: requester.tenant, actor: requester.actor });
  return error;
}

export class RequestTrace {
  readonly #services: Pick<Services, 'log' | 'meters'>;
  readonly #request: TracedRequest;
  #id: string | undefined;
  #logged: Set<string> | undefined;

  constructor(services: Pick<Services, 'log' | 'meters'>, request: TracedRequest) {
    this.#services = services;
    this.#request = request;
    this.#id = request.id;
  }

  get id(): string {
    this.#id ??= randomUUID();
    return this.#id;
  }

  /** Counts a refusal, logs it, and returns what the client may see. */
  refuse(thrown: unknown, kafkaCode?: string): TopicmuxError {
    const error = toTopicmuxError(thrown);
    this.#services.meters.refused(error);
    return TopicmuxError.fromJSON(this.explain(error, kafkaCode));
  }

  /** The same without counting it. A request gets one line for each code, however many of its parts fail. */
  explain(thrown: unknown, kafkaCode?: string): ErrorBody {
    const error = toTopicmuxError(thrown);
    this.#logged ??= new Set();
    if (!this.#logged.has(kafkaCode ?? error.code)) this.#log(error, kafkaCode);
    this.#logged.add(kafkaCode ?? error.code);
    return { ...error.toJSON(), requestId: this.id };
  }

  /** For a failure after the answer has begun. The client sees only a broken connection, so the log must say why. */
  cutShort(thrown: unknown): void {
    this.#log(toTopicmuxError(thrown), undefined, true);
  }

  /** For the answer of an operation whose items succeed or fail alone. Any other is returned as it is. */
  explainResults(body: unknown): unknown {
    const { failed, results } = body as { failed?: unknown; results?: { error?: ErrorBody }[] };
    if (!failed || !results) return body;
    // Making an error is costly, and thousands of items may have failed.
    const explain = (error: ErrorBody): ErrorBody =>
      this.#logged?.has(error.code) ? { ...error, requestId: this.id } : this.explain(TopicmuxError.fromJSON(error));
    return {
      ...(body as object),
      results: results.map((each) => (each.error ? { error: explain(each.error) } : each)),
    };
  }

  #log(error: TopicmuxError, kafkaCode: string | undefined, cutShort = false): void {
    const { log } = this.#services;
    const { transport, operation, connection, caller = requesters.get(error) } = this.#request;
    const { code, message, cause } = error;
    const who = { tenant: caller?.tenant.name, actor: caller?.actor, connection };
    const fields = { requestId: this.id, transport, operation, ...who, code, kafkaCode };
    const explained = WITH_REASON.has(code) ? { ...fields, reason: message.replace(QUOTED, '"…"') } : fields;
    if (code === 'internal') log.error('A request failed', { ...fields, error: cause });
    else if (cutShort) log.warn('An answer was cut short', explained);
    else log.debug('Refused a request', explained);
  }
}
