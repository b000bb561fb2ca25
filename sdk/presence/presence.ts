/**
 * A presence, across connections.
 *
 * Invariant: `members` changes only from one whole list to another. After a reconnection the new list is compared
 * with the old, so listeners hear only of what really changed.
 */
import { Listeners } from '../connection/listeners.js';
import { checkNoMoreArguments } from '../connection/options.js';
import { deferred, retryDelayMs } from '../connection/waiting.js';
import type { Writer } from '../protocol/bytes.js';
import { TopicmuxError } from '../protocol/errors.js';
import { ClientFrame } from '../protocol/frames.js';
import { MAX_SIGNAL_BYTES, type PresencePage, type Present, signalTooLarge } from '../protocol/presence.js';
import { jsonOf } from '../publish/draft.js';
import type { PresenceCall, Signals } from './signals.js';

export interface PresenceChange<Data = unknown> {
  joined: Present<Data>[];
  updated: Present<Data>[];
  left: Present<Data>[];
}

export type PresenceListener<Data = unknown> = (
  members: readonly Present<Data>[],
  change: PresenceChange<Data>,
) => void;

export interface Presence<Data = unknown> {
  /** Each subject that is present, this client's own included. Empty once the presence has ended. */
  readonly members: readonly Present<Data>[];
  /** Resolves when it has ended: with the error, such as `forbidden`, unless that was by `leave` or `client.close`. */
  readonly closed: Promise<TopicmuxError | undefined>;
  /** Calls `listener` after each change of `members`, until the returned function is called. */
  onChange(listener: PresenceListener<Data>): () => void;
  /**
   * Replaces this presence's data. While the client is reconnecting it resolves at once, and the data is sent later.
   */
  update(data: Data | undefined): Promise<void>;
  /** Leaves at once, unless the subject is also present elsewhere. */
  leave(): void;
}

export class LivePresence implements Presence, PresenceCall {
  members: readonly Present[] = [];
  readonly ready = deferred();
  readonly #closed = deferred<TopicmuxError | undefined>();
  readonly #listeners = new Listeners<Parameters<PresenceListener>>();
  readonly #owner: Signals;
  readonly #id: number;
  readonly #topic: string;
  /** JSON, or empty for none. */
  #data: string;
  #shown = new Map<string, Present>();
  /** What the frames so far add up to, while more are due. */
  #arriving: Map<string, Present> | undefined;
  /** Whether an Enter has been sent on the present link, and has not failed. */
  #live = false;
  #wasReady = false;
  #ending: unknown;
  #failures = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(owner: Signals, topic: string, data: unknown) {
    this.#owner = owner;
    this.#id = owner.connection.nextId();
    this.#topic = topic;
    this.#data = encode(data);
    owner.presences.set(this.#id, this);
    this.enter();
  }

  get closed(): Promise<TopicmuxError | undefined> {
    return this.#closed.promise;
  }

  onChange(listener: PresenceListener, ...extra: []): () => void {
    return this.#listeners.add(listener, extra);
  }

  async update(data: unknown, ...extra: []): Promise<void> {
    checkNoMoreArguments(extra);
    if (this.#ending) throw this.#ending;
    const json = encode(data);
    // Data that the gateway refuses is not kept, or it would fail the next reconnection.
    const answered =
      this.#live &&
      (await this.#owner.call(ClientFrame.Update, this.#body(json)).catch((error) => {
        // `not_found` follows an Enter that failed, and that will be tried again.
        if (this.#ending || error.code !== 'not_found') throw this.#ending ?? error;
      }));
    this.#data = json;
    if (!answered && this.#live) await this.update(data);
  }

  leave(...extra: []): void {
    checkNoMoreArguments(extra);
    if (this.#live) this.#owner.send(ClientFrame.Cancel, this.#id);
    this.end(new TopicmuxError('closed', 'The presence has been left.'));
  }

  enter(): void {
    try {
      this.#live = this.#owner.send(ClientFrame.Enter, this.#id, this.#body(this.#data));
    } catch (error) {
      this.end(error as TopicmuxError);
    }
  }

  suspend(): void {
    this.#live = false;
    clearTimeout(this.#timer);
  }

  received({ reset, more, present, left }: PresencePage): void {
    const next = reset ? new Map<string, Present>() : (this.#arriving ?? new Map(this.#shown));
    for (const subject of left) next.delete(subject);
    for (const member of present) next.set(member.subject, member);
    this.#arriving = more ? next : undefined;
    if (more) return;
    this.#failures = 0;
    this.#wasReady = true;
    this.#show(next);
    this.ready.resolve();
  }

  failed(error: TopicmuxError): void {
    this.suspend();
    // The gateway counts a lost socket's presences until it notices the loss, so that refusal may soon pass.
    if (error.retryable || (this.#wasReady && error.code === 'quota_exceeded')) {
      this.#timer = setTimeout(() => this.enter(), retryDelayMs(error, this.#failures++));
    } else if (this.#wasReady && this.#data && error.code === 'forbidden') {
      // The subject may have lost only the right to publish, which being present does not take.
      this.#data = '';
      this.enter();
    } else this.end(error);
  }

  end(error: TopicmuxError): void {
    this.#ending ??= error;
    this.suspend();
    this.#owner.presences.delete(this.#id);
    this.#show(new Map());
    this.ready.reject(error);
    this.#closed.resolve(error.code === 'closed' ? undefined : error);
  }

  #body(json: string): (writer: Writer) => void {
    return (writer) => writer.text(this.#topic).text(json);
  }

  #show(next: Map<string, Present>): void {
    const change: PresenceChange = {
      joined: [],
      updated: [],
      left: this.members.filter(({ subject }) => !next.has(subject)),
    };
    for (const member of next.values()) {
      const before = this.#shown.get(member.subject);
      if (!before) change.joined.push(member);
      else if (before !== member && JSON.stringify(before) !== JSON.stringify(member)) change.updated.push(member);
    }
    if (change.joined.length + change.updated.length + change.left.length === 0) return;
    this.#shown = next;
    this.members = [...next.values()];
    this.#listeners.call(this.members, change);
  }
}

function encode(data: unknown): string {
  const json = data === undefined ? '' : jsonOf(data);
  if (new TextEncoder().encode(json).length > MAX_SIGNAL_BYTES) throw signalTooLarge();
  return json;
}
