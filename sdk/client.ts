/** The client: one socket that carries publishes, subscriptions and requests, and replaces itself when it is lost. */

import { Connection, type ConnectionState, type StateListener } from './connection/connection.js';
import {
  type ConnectOptions,
  checkNoMoreArguments,
  checkOptionNames,
  checkOptions,
  invalid,
  type Settings,
  settingsOf,
  signalOf,
  withOwn,
} from './connection/options.js';
import { socketOpener } from './connection/socket.js';
import { type Abortable, abortable, MAX_TIMER_MS } from './connection/waiting.js';
import { Consumers, type Group } from './groups/group.js';
import type { Page } from './messages/message.js';
import { durationOf, type ReadOptions, type SubscribeOptions, type Topics } from './messages/selection.js';
import { TopicmuxError } from './protocol/errors.js';
import { ClientFrame } from './protocol/frames.js';
import type { Acknowledgement } from './publish/batch.js';
import { Batcher, type BatchMessage, type BatchResults } from './publish/batcher.js';
import type { PublishOptions } from './publish/draft.js';
import { exportMessages } from './read/export.js';
import { type Subscription, Subscriptions } from './read/subscription.js';
import { Renewal } from './requests/renewal.js';
import { Requests } from './requests/requests.js';
import * as resources from './requests/resources.js';

const CLOSE_TIMEOUT_MS = 10_000;

/** Resolves once a gateway has accepted the credential. From then on the client reconnects by itself. */
export async function connect(options: ConnectOptions, ...extra: []): Promise<Client> {
  checkNoMoreArguments(extra);
  const settings = settingsOf(options);
  const connection = new Connection(settings, await socketOpener(settings.WebSocket));
  const client = new Client(connection, settings);
  settings.signal?.throwIfAborted();
  try {
    await abortable(connection.open(), settings.signal);
  } catch (error) {
    await client.close();
    throw error;
  }
  return client;
}

export class Client {
  readonly topics: resources.TopicsResource;
  readonly messages: resources.MessagesResource;
  readonly policies: resources.PoliciesResource;
  readonly groups: resources.GroupsResource;
  readonly deletions: resources.DeletionsResource;
  readonly audit: resources.AuditResource;
  readonly tenants: resources.TenantsResource;
  readonly keys: resources.KeysResource;
  readonly tokens: resources.TokensResource;
  readonly stats: resources.StatsResource;
  readonly nodes: resources.NodesResource;
  readonly #connection: Connection;
  readonly #batcher: Batcher;
  readonly #requests: Requests;
  readonly #subscriptions: Subscriptions;
  readonly #consumers: Consumers;
  readonly #renewal: Renewal | undefined;
  #closing: Promise<void> | undefined;

  /** Do not call this constructor: `connect` makes a client. */
  constructor(connection: Connection, settings: Settings) {
    const requests = new Requests(connection);
    this.#connection = connection;
    this.#requests = requests;
    this.#subscriptions = new Subscriptions(connection);
    this.#consumers = new Consumers(connection, requests);
    this.#batcher = new Batcher(connection, settings.maxBufferedBytes);
    this.#renewal = settings.getToken && new Renewal(connection, requests);
    this.topics = new resources.TopicsResource(requests);
    this.messages = new resources.MessagesResource(requests);
    this.policies = new resources.PoliciesResource(requests);
    this.groups = new resources.GroupsResource(requests);
    this.deletions = new resources.DeletionsResource(requests);
    this.audit = new resources.AuditResource(requests);
    this.tenants = new resources.TenantsResource(requests);
    this.keys = new resources.KeysResource(requests);
    this.tokens = new resources.TokensResource(requests);
    this.stats = new resources.StatsResource(requests);
    this.nodes = new resources.NodesResource(requests);
  }

  get state(): ConnectionState {
    return this.#connection.state;
  }

  /** The name of the tenant that the client acts on. It never changes. */
  get tenant(): string {
    return this.#connection.credential.user?.tenant as string;
  }

  /** While `reconnecting`, why the latest attempt failed. Once `closed`, why it closed, unless that was by `close()`. */
  get error(): TopicmuxError | undefined {
    return this.#connection.error;
  }

  /** The memory taken by publishes that have not been answered yet. */
  get bufferedBytes(): number {
    return this.#batcher.bufferedBytes;
  }

  /** Calls `listener` after each change of `state`, until the returned function is called. */
  onStateChange(listener: StateListener, ...extra: []): () => void {
    checkNoMoreArguments(extra);
    if (typeof listener !== 'function') throw invalid('onStateChange takes a function.');
    this.#connection.listeners.add(listener);
    return () => this.#connection.listeners.delete(listener);
  }

  /** Stores bytes, a string (as text) or any other JSON value. Resolves when the message is durable. */
  publish(topic: string, data: unknown, options?: PublishOptions, ...extra: []): Promise<Acknowledgement> {
    return abortable(this.#batcher.publish(topic, data, options, extra), options?.signal);
  }

  /** Stores each topic's messages together or not at all. One malformed message refuses them all. */
  async publishBatch(messages: readonly BatchMessage[], options: Abortable = {}, ...extra: []): Promise<BatchResults> {
    checkNoMoreArguments(extra);
    const signal = signalOf(options);
    signal?.throwIfAborted();
    return abortable(this.#batcher.publishBatch(messages), signal);
  }

  /** Resolves when every publish made so far has succeeded or failed. */
  async flush(options: Abortable = {}, ...extra: []): Promise<void> {
    checkNoMoreArguments(extra);
    const signal = signalOf(options);
    await abortable(this.#batcher.flush(), signal);
  }

  /** Back-pressure for a producer that does not await each publish: resolves when few enough are outstanding. */
  async writable(options: Abortable = {}, ...extra: []): Promise<void> {
    checkNoMoreArguments(extra);
    const signal = signalOf(options);
    await abortable(this.#batcher.writable(), signal);
  }

  /** Yields stored messages if the options ask for them, and then live ones, with no gap or repeat. */
  subscribe(topics: Topics, options: SubscribeOptions = {}, ...extra: []): Subscription {
    // These are thrown at once: a caller who passes a callback never iterates, and would never meet the error.
    if (typeof options === 'function') throw invalid('subscribe takes no callback. Iterate over it with for await.');
    checkNoMoreArguments(extra);
    return this.#subscriptions.open(topics, options);
  }

  /** A consumer group to take work from. `groups.put` defines one. */
  group(name: string, ...extra: []): Group {
    checkNoMoreArguments(extra);
    return {
      consume: (options, ...more: []) => {
        checkNoMoreArguments(more);
        return this.#consumers.open(name, options);
      },
    };
  }

  /** One page, from the earliest message unless the options say otherwise. */
  async read(topics: Topics, options: ReadOptions = {}, ...extra: []): Promise<Page> {
    checkNoMoreArguments(extra);
    const { signal, wait, ...selection } = checkOptions(options);
    const request = {
      ...withOwn(selection, { topics }),
      cursor: selection.cursor ?? undefined,
      wait: durationOf(wait),
    };
    return this.#requests.send(ClientFrame.Read, request, { repeatable: true, signal });
  }

  /** Every message that these topics had when it began, in the form that `publishBatch` takes. */
  export(
    topics: Topics = '**',
    options: Abortable = {},
    ...extra: []
  ): AsyncIterableIterator<BatchMessage & { data: Uint8Array }> {
    return exportMessages((page) => this.read([topics].flat(), { ...page, signal: signalOf(options) }, ...extra));
  }

  /** Calls `getToken` now, for when the user's rights have changed. Work that the new token forbids is ended. */
  async renew(options: Abortable = {}, ...extra: []): Promise<void> {
    checkNoMoreArguments(extra);
    const signal = signalOf(options);
    if (!this.#renewal) throw invalid('Only a client that was given getToken can renew.');
    signal?.throwIfAborted();
    return abortable(this.#renewal.renew(), signal);
  }

  /**
   * Ends subscriptions and consumers, and closes the socket. While connected, it first waits up to `timeoutMs` for the publishes
   * made so far. Whatever is still outstanding rejects with `closed`, or `outcome_unknown` if it had been sent.
   */
  async close(options: { timeoutMs?: number } = {}, ...extra: []): Promise<void> {
    checkNoMoreArguments(extra);
    checkOptionNames(options, ['timeoutMs']);
    const timeoutMs = options.timeoutMs ?? CLOSE_TIMEOUT_MS;
    if (typeof timeoutMs !== 'number' || !(timeoutMs >= 0)) throw invalid('timeoutMs must be a number, 0 or more.');
    this.#closing ??= this.#close(timeoutMs);
    await this.#closing;
  }

  async #close(timeoutMs: number): Promise<void> {
    const error = new TopicmuxError('closed', 'The client has been closed. Call connect() for a new one.');
    this.#batcher.refusal = error;
    if (this.state === 'connected' && (this.bufferedBytes > 0 || this.#consumers.size > 0)) {
      let timer: ReturnType<typeof setTimeout> | undefined;
      await new Promise<unknown>((resolve) => {
        timer = setTimeout(resolve, Math.min(timeoutMs, MAX_TIMER_MS));
        this.onStateChange(resolve);
        Promise.all([this.flush(), this.#consumers.stop()]).then(resolve);
      });
      clearTimeout(timer);
    }
    this.#connection.close(error);
  }
}
