/** What serves one kind of request, and what it is given. */
import type { Caller } from '../../core/api/caller.js';
import type { Core } from '../../core/api/core.js';
import type { RequestTrace } from '../../core/api/request-trace.js';
import { errorCodeOf, explain, type Resource } from './errors.js';
import type { FetchProgress } from './fetch-progress.js';
import { logRefusals } from './refusals.js';
import type { TopicLives } from './topic-lives.js';
import type { MemoryAccount } from './topic-memory.js';
import type { FrameParts } from './wire/bytes.js';
import { type RequestHeader, readRequest, responseParts } from './wire/frames.js';
import type { Api, Decoded, Encodable, Fields } from './wire/schema.js';

export interface KafkaApiSettings {
  port: number;
  /** Where clients reach this gateway, if that is not where it listens. */
  advertise: { host: string; port: number } | undefined;
  /** Whether a request for several partitions makes a topic with one. */
  anyPartitions: boolean;
  maxListedTopics: number;
}

export interface BrokerNode {
  nodeId: number;
  host: string;
  port: number;
  self: boolean;
  /** Whether it owns the control partition. */
  control: boolean;
  /** The data partitions that it owns. */
  partitions: readonly number[];
}

/** The gateway, as Kafka's clients see it. */
export interface Broker {
  readonly core: Core;
  readonly settings: KafkaApiSettings;
  /** This node. */
  address(): BrokerNode;
  /** The running nodes that serve Kafka's clients, this one among them. */
  nodes(): BrokerNode[];
  /** The open connections of the same client as this one, which is among them. */
  sessionsLike(session: Session): Iterable<Session>;
  /** For each topic, the ids of the lives that a client's connections to any node are reading. */
  livesRead(client: string, topics: string[]): Promise<number[][]>;
}

/** What lasts as long as a connection. */
export interface Session {
  /** The tenant, the actor, the client's id and its host. A client's connections all have the same. */
  readonly client: string;
  readonly lives: TopicLives;
  readonly memory: MemoryAccount;
  readonly progress: FetchProgress;
  /** These are called when the connection has closed, and its requests have ended. */
  readonly onClose: (() => void)[];
}

export interface RequestContext {
  readonly caller: Caller;
  readonly trace: RequestTrace;
  readonly version: number;
  readonly clientId: string;
  readonly clientHost: string;
  /** Aborts when the connection closes, or is about to. Whatever waits must then answer. */
  readonly signal: AbortSignal;
  readonly session: Session;
  /** Lets the next request of the same kind start before this one is answered. */
  proceed(): void;
  /** Counts memory against the caller's share until the result is called. */
  hold(bytes: number): () => void;
}

export interface Handler {
  readonly api: Pick<Api, 'key' | 'name' | 'versions'>;
  /** Resolves with the response's frame, if one is due. A rejection closes the connection. */
  serve(core: Core, header: RequestHeader, context: RequestContext): Promise<FrameParts | undefined>;
}

/** If `run` throws, `refuse` makes the answer. Without `refuse`, the connection closes. */
export function handle<F extends Fields, R extends Fields>(
  api: Api<F, R>,
  run: (request: Decoded<F>, context: RequestContext) => Promise<Encodable<R> | undefined> | Encodable<R>,
  refuse?: (request: Decoded<F>, errorCode: number, errorMessage: string) => Encodable<R>,
  resource?: Resource,
): Handler {
  return {
    api,
    async serve(core, header, context) {
      const request = readRequest(api, header);
      let response: Encodable<R> | undefined;
      try {
        // A connection signs in only once, so each request must find out what has become of its credential and tenant.
        const confirming = core.confirm();
        if (confirming) await confirming.then(() => context.caller.assertValid());
        response = await run(request, context);
      } catch (thrown) {
        if (!refuse) throw thrown;
        const { errorCode, errorMessage } = explain(context.trace, thrown, errorCodeOf(thrown, resource));
        response = refuse(request, errorCode, errorMessage);
      }
      if (response && core.config.logLevel === 'debug') logRefusals(context.trace, response);
      return response && responseParts(api, header, response);
    },
  };
}
