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
import { work } from './groups/work.js';
import type { Page } from './messages/message.js';
import { durationOf, type ReadOptions, type SubscribeOptions, type Topics } from './messages/selection.js';
import { LivePresence, type Presence } from './presence/presence.js';
import { type SignalOptions, Signals } from './presence/signals.js';
import { TopicmuxError } from './protocol/errors.js';
import type { ImportState, TextChunks } from './protocol/exact-export.js';
import { ClientFrame } from './protocol/frames.js';
import { normalizeTopic } from './protocol/names.js';
import type { ScheduledAcknowledgement } from './protocol/scheduled.js';
import type { Acknowledgement, AcknowledgementOf } from './publish/batch.js';
import { Batcher, type BatchMessage, type BatchResults } from './publish/batcher.js';
import type { PublishOptions, ScheduleOptions } from './publish/draft.js';
import { exportMessages } from './read/export.js';
import { type Subscription, Subscriptions } from './read/subscription.js';
import { exportExact, importExact } from './requests/exact-export.js';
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
  readonly scheduled: resources.ScheduledResource;
  readonly members: resources.MembersResource;
  readonly subjects: resources.SubjectsResource;
  readonly policies: resources.PoliciesResource;
  readonly views: resources.ViewsResource;
  readonly groups: resources.GroupsResource;
  readonly kafkaGroups: resources.KafkaGroupsResource;
  readonly deletions: resources.DeletionsResource;
  readonly audit: resources.AuditResource;
  readonly tenants: resources.TenantsResource;
  readonly keys: resources.KeysResource;
  readonly credential: resources.CredentialResource;
  readonly tokens: resources.TokensResource;
  readonly connections: resources.ConnectionsResource;
  readonly stats: resources.StatsResource;
  readonly nodes: resources.NodesResource;
  readonly #connection: Connection;
  readonly #settings: Settings;
  readonly #batcher: Batcher;
  readonly #requests: Requests;
  readonly #subscriptions: Subscriptions;
  readonly #signals: Signals;
  readonly #consumers: Consumers;
  readonly #renewal: Renewal | undefined;
  #closing: Promise<void> | undefined;

  /** Do not call this constructor: `connect` makes a client. */
  constructor(connection: Connection, settings: Settings) {
    const requests = new Requests(connection);
    this.#connection = connection;
    this.#settings = settings;
    this.#requests = requests;
    this.#subscriptions = new Subscriptions(connection);
    this.#signals = new Signals(connection);
    this.#consumers = new Consumers(connection, requests);
    this.#batcher = new Batcher(connection, settings.maxBufferedBytes);
    this.#renewal = settings.getToken && new Renewal(connection, requests);
    this.topics = new resources.TopicsResource(requests);
    this.messages = new resources.MessagesResource(requests);
    this.scheduled = new resources.ScheduledResource(requests);
    this.members = new resources.MembersResource(requests);
    this.subjects = new resources.SubjectsResource(requests);
    this.policies = new resources.PoliciesResource(requests);
    this.views = new resources.ViewsResource(requests);
    this.groups = new resources.GroupsResource(requests);
    this.kafkaGroups = new resources.KafkaGroupsResource(requests);
    this.deletions = new resources.DeletionsResource(requests);
    this.audit = new resources.AuditResource(requests);
    this.tenants = new resources.TenantsResource(requests);
    this.keys = new resources.KeysResource(requests);
    this.credential = new resources.CredentialResource(requests);
    this.tokens = new resources.TokensResource(requests);
    this.connections = new resources.ConnectionsResource(requests);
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

  /**
   * While `reconnecting`, why the latest attempt failed. Once `closed`, why it closed, unless that was by `close()`.
   */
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

  /** Stores bytes, a string (as text) or any other JSON value. Resolves when the message or its schedule is durable. */
  publish(topic: string, data: unknown, options: ScheduleOptions): Promise<ScheduledAcknowledgement>;
  publish(topic: string, data: unknown, options?: PublishOptions): Promise<Acknowledgement>;
  publish(topic: string, data: unknown, options?: PublishOptions, ...extra: []): Promise<object> {
    return abortable(this.#batcher.publish(topic, data, options, extra), options?.signal);
  }

  /** Stores each topic's messages together or not at all. One malformed message refuses them all. */
  publishBatch<Message extends BatchMessage>(
    messages: readonly Message[],
    options?: Abortable,
  ): Promise<BatchResults<AcknowledgementOf<Message>>>;
  async publishBatch(messages: readonly BatchMessage[], options: Abortable = {}, ...extra: []): Promise<object> {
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

  /**
   * Sends up to 4 KiB to the topic's subscriptions that have `signals: true`, without storing it. Resolves true once
   * the gateway has taken it, and false if there was no connection: a signal is never sent late.
   */
  async signal(topic: string, data: unknown, options: SignalOptions = {}, ...extra: []): Promise<boolean> {
    checkNoMoreArguments(extra);
    return this.#signals.signal(topic, data, options);
  }

  /** Makes the token's subject present in a topic, with a JSON value for others to see. Resolves with who is there. */
  async presence<Data = unknown>(
    topic: string,
    data?: Data,
    options: Abortable = {},
    ...extra: []
  ): Promise<Presence<Data>> {
    checkNoMoreArguments(extra);
    const signal = signalOf(options);
    signal?.throwIfAborted();
    const presence = new LivePresence(this.#signals, normalizeTopic(topic), data);
    await abortable(presence.ready.promise, signal).catch((error) => {
      presence.leave();
      throw error;
    });
    return presence as Presence<Data>;
  }

  /** A consumer group to take work from. `groups.put` defines one. */
  group(name: string, ...extra: []): Group {
    checkNoMoreArguments(extra);
    return {
      work: async (handler, options, ...more: []) => {
        checkNoMoreArguments(more);
        return work((each) => this.#consumers.open(name, each), handler, options);
      },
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
    options: Abortable & { filter?: string } = {},
    ...extra: []
  ): AsyncIterableIterator<BatchMessage & { data: Uint8Array }> {
    const list = [topics].flat();
    return exportMessages({
      read: (page, topic) => {
        checkOptionNames(options, ['filter', 'signal']);
        return this.read(topic ?? list, { ...options, ...page }, ...extra);
      },
      listOvertaken: (query) => {
        const call = { operation: 'overtaken.list', query: { ...query, topics: list.join(',') } };
        return this.#requests.send(ClientFrame.Request, call, { repeatable: true, signal: options.signal });
      },
    });
  }

  /** The bytes of an exact export: the tenant's messages with their offsets and times, its settings and its groups. */
  exportExact(options: Abortable & { topics?: Topics; filter?: string } = {}, ...extra: []): AsyncIterable<Uint8Array> {
    checkNoMoreArguments(extra);
    const { signal, ...query } = checkOptions(options);
    return exportExact(this.#http(), { ...query, exact: true }, signal);
  }

  /** Imports an exact export into this tenant, which must be empty. The same export resumes one that was cut short. */
  async importExact(chunks: TextChunks, options: Abortable = {}, ...extra: []): Promise<ImportState> {
    checkNoMoreArguments(extra);
    return importExact(this.#http(), chunks, signalOf(options));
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
   * Ends subscriptions and consumers, and closes the socket. While connected, it first waits up to `timeoutMs` for the
   * publishes made so far. Whatever is still outstanding rejects with `closed`, or `outcome_unknown` if it had been
   * sent.
   */
  async close(options: { timeoutMs?: number } = {}, ...extra: []): Promise<void> {
    checkNoMoreArguments(extra);
    checkOptionNames(options, ['timeoutMs']);
    const timeoutMs = options.timeoutMs ?? CLOSE_TIMEOUT_MS;
    if (typeof timeoutMs !== 'number' || !(timeoutMs >= 0)) throw invalid('timeoutMs must be a number, 0 or more.');
    this.#closing ??= this.#close(timeoutMs);
    await this.#closing;
  }

  #http(): Settings {
    return { ...this.#settings, key: this.#connection.credential.accepted };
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
