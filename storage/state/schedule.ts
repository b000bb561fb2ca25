/**
 * The messages that wait for their time, as facts on disk: none has a timer, and memory does not grow with them.
 *
 * A scheduled record holds a logged fact, which ends like any other, with a delete record. The fact says only where the
 * message is: its payload stays in the log. Two derived facts find it by its time and by its id. An id that
 * the gateway made needs no such fact, because it says where its message is.
 */
import { EventEmitter } from 'node:events';
import { CANCELLED } from '../api/corrections.js';
import { fieldsOf } from '../log/extensions.js';
import { Flag, type RecordView } from '../log/record.js';
import { fromSortable, sortable } from '../platform/numbers.js';
import { factKey, parseFactKey } from './fact-keys.js';
import type { Facts } from './facts.js';
import type { KeyedHash } from './message-ids.js';
import type { Tallies } from './tallies.js';

/** One generation of a topic. */
export interface TopicLife {
  readonly tenant: number;
  readonly name: string;
  readonly topicId: number;
}

export interface ScheduleEntry extends TopicLife {
  deliverAt: number;
  /** Of its record. */
  sequence: number;
  /** What it counts for in its tenant's quota. */
  bytes: number;
  fields: { id: string; publisher: string | undefined; key: string | undefined };
  /** Whether it is appended only if its publisher may then publish as a member. */
  asMember?: true;
}

type Value = [bytes: number, id: string, publisher: string | null, key: string | null, asMember?: true];

const SPACE = 'scheduled';
const BY_ID = 'scheduledId';
const BY_TIME = 'scheduledAt';
const DIGITS = sortable(0).length;
const MADE_ID = /^([0-9a-z]{1,11})_([0-9a-z]{1,11})_/;

/** No name holds a space, and a space sorts before all that a name can hold. */
export function lifeKey({ name, topicId }: Omit<TopicLife, 'tenant'>): string {
  return `${name} ${sortable(topicId)}`;
}

/** Orders messages by their time, and then by when they were scheduled. */
export function timeKey({ deliverAt, sequence }: Pick<ScheduleEntry, 'deliverAt' | 'sequence'>): string {
  return sortable(deliverAt) + sortable(sequence);
}

/** Orders a tenant's messages by topic, and then by time. */
export function entryKey(entry: Omit<ScheduleEntry, 'bytes' | 'fields'>): string {
  return lifeKey(entry) + timeKey(entry);
}

export function scheduledFactKey(entry: Omit<ScheduleEntry, 'bytes' | 'fields'>): string {
  return factKey(SPACE, entry.tenant, entryKey(entry));
}

export function isScheduledFact(key: string): boolean {
  return key.startsWith(`${SPACE}/`);
}

/** The key of the fact that a scheduled record holds. Such a record has its time in place of an offset. */
export function factKeyOfScheduled({ tenant, name, topicId, offset, sequence }: RecordView): string {
  return scheduledFactKey({ tenant, name, topicId, deliverAt: offset, sequence });
}

/** In quotes, no id is the beginning of another. */
function idKey(topic: TopicLife, id: string, publisher = ''): string {
  return lifeKey(topic) + JSON.stringify(id) + publisher;
}

/** Where a cancellation's note lists the message. The messages that it had replaced have the same place. */
export function cancelledPlace(entry: ScheduleEntry, keyedHash: KeyedHash): string {
  return CANCELLED + keyedHash(entry.tenant, CANCELLED + idKey(entry, entry.fields.id, entry.fields.publisher));
}

/** How an id that the gateway makes begins. */
export function madeIdPrefix({ deliverAt, sequence }: Pick<ScheduleEntry, 'deliverAt' | 'sequence'>): string {
  return `${deliverAt.toString(36)}_${sequence.toString(36)}_`;
}

/** False for a message that was given such an id: by an import, or to replace the one for which it was made. */
export function hasMadeId(entry: ScheduleEntry): boolean {
  return entry.fields.id.startsWith(madeIdPrefix(entry));
}

function entryOf(tenant: number, text: string, [bytes, id, publisher, key, asMember]: Value): ScheduleEntry {
  const numberAt = (fromEnd: number): number => fromSortable(text.slice(-fromEnd * DIGITS));
  const name = text.slice(0, -3 * DIGITS - 1);
  const fields = { id, publisher: publisher ?? undefined, key: key ?? undefined };
  return { tenant, name, topicId: numberAt(3), deliverAt: numberAt(2), sequence: numberAt(1), bytes, fields, asMember };
}

/** Emits `added` with each message that is scheduled. */
export class Schedule extends EventEmitter<{ added: [entry: ScheduleEntry] }> {
  /** How many messages it holds. While there is none, nothing need be looked up. */
  count: number;
  readonly #facts: Facts;
  readonly #tallies: Tallies;

  constructor(facts: Facts, tallies: Tallies, count: number) {
    super();
    this.#facts = facts;
    this.#tallies = tallies;
    this.count = count;
  }

  /** It needs no head: after compaction, a replay can meet this record before any other of its topic. */
  apply(record: RecordView): void {
    const { tenant, name, topicId, offset: deliverAt, sequence } = record;
    const { id = '', publisher, key } = fieldsOf(record) ?? {};
    const bytes = record.end - record.nameEnd;
    const entry = { tenant, name, topicId, deliverAt, sequence, bytes, fields: { id, publisher, key } };
    const life = lifeKey(entry);
    const time = timeKey(entry);
    const text = JSON.stringify([bytes, id, publisher, key, ...(record.flags & Flag.AsMember ? [true] : [])]);
    this.#facts.insert({
      key: factKey(SPACE, tenant, life + time),
      text,
      sequence,
      bytes: record.footprint,
      expiresAt: 0,
    });
    if (!hasMadeId(entry)) this.#facts.derive(factKey(BY_ID, tenant, idKey(entry, id, publisher)), time);
    this.#facts.add(factKey(BY_TIME, tenant, time), life);
    this.#tallies.add(tenant, 0, bytes);
    this.count++;
    this.emit('added', entry);
  }

  /** Call it before any fact is deleted. If that is a scheduled message, this removes what was derived from it. */
  beforeDeleting(key: string): void {
    const value = isScheduledFact(key) && this.#facts.get<Value>(key);
    if (!value) return;
    const { tenant, key: text } = parseFactKey(key);
    const entry = entryOf(tenant, text, value);
    const { id, publisher } = entry.fields;
    if (!hasMadeId(entry)) this.#facts.forget(factKey(BY_ID, tenant, idKey(entry, id, publisher)));
    this.giveUp(entry);
    this.#tallies.add(tenant, 0, -entry.bytes);
    this.count--;
  }

  /** The message stays listed, but is not due any more. This is not logged, so a replay makes it due again. */
  giveUp(entry: ScheduleEntry): void {
    this.#facts.forget(factKey(BY_TIME, entry.tenant, timeKey(entry)));
  }

  /** The bounds are in terms of `entryKey`. */
  list(tenant: number, range: { prefix: string; after?: string; limit: number }): ScheduleEntry[] {
    if (this.count === 0) return [];
    return this.#facts.list<Value>(factKey(SPACE, tenant), range).map(({ key, value }) => entryOf(tenant, key, value));
  }

  /** All but the messages whose ids the gateway made for them, by topic and id. `after` is the `key` of one. */
  listById(tenant: number, range: { after?: string; limit: number }): { key: string; entry: ScheduleEntry }[] {
    return this.#facts.list<string>(factKey(BY_ID, tenant), range).map(({ key, value: time }) => {
      return { key, entry: this.#entry(tenant, key.slice(0, key.indexOf(' ') + 1 + DIGITS) + time) };
    });
  }

  hasAny(topic: TopicLife): boolean {
    return this.count > 0 && this.list(topic.tenant, { prefix: lifeKey(topic), limit: 1 }).length > 0;
  }

  find(topic: TopicLife, id: string, publisher: string | undefined): ScheduleEntry | undefined {
    if (this.count === 0) return undefined;
    const made = this.#madeFor(topic, id);
    if (made && made.fields.publisher === publisher) return made;
    const time = this.#facts.get<string>(factKey(BY_ID, topic.tenant, idKey(topic, id, publisher)));
    return time === undefined ? undefined : this.#entry(topic.tenant, lifeKey(topic) + time);
  }

  /** The messages with this id. One without a publisher comes first. */
  *withId(topic: TopicLife, id: string): Generator<ScheduleEntry> {
    const made = this.#madeFor(topic, id);
    if (made && made.fields.publisher === undefined) yield made;
    for (const { value: time } of this.#facts.listAll<string>(factKey(BY_ID, topic.tenant, idKey(topic, id)))) {
      yield this.#entry(topic.tenant, lifeKey(topic) + time);
    }
    if (made?.fields.publisher !== undefined) yield made;
  }

  /** A tenant's next messages after a `timeKey`, due or not. Each is looked up only when it is asked for. */
  upcoming(tenant: number, after: string, limit: number): { time: string; entry(): ScheduleEntry }[] {
    return this.#facts
      .list<string>(factKey(BY_TIME, tenant), { after, limit })
      .map(({ key: time, value: life }) => ({ time, entry: () => this.#entry(tenant, life + time) }));
  }

  /** The tenants that have a message which is yet to be appended. It takes one look-up for each. */
  *tenants(): Generator<number> {
    for (let after: string | undefined; this.count > 0; ) {
      const [first] = this.#facts.list(`${BY_TIME}/`, { after, limit: 1 });
      if (!first) return;
      const tenant = Number.parseInt(first.key, 10);
      yield tenant;
      after = `${tenant}/~`;
    }
  }

  /** The message for which the gateway made this id, if it still waits. */
  #madeFor(topic: TopicLife, id: string): ScheduleEntry | undefined {
    const match = MADE_ID.exec(id);
    if (!match) return undefined;
    const [deliverAt, sequence] = match.slice(1).map((digits) => Number.parseInt(digits, 36));
    const text = lifeKey(topic) + timeKey({ deliverAt, sequence });
    const value = this.#facts.get<Value>(factKey(SPACE, topic.tenant, text));
    const entry = value && entryOf(topic.tenant, text, value);
    return entry?.fields.id === id && hasMadeId(entry) ? entry : undefined;
  }

  #entry(tenant: number, text: string): ScheduleEntry {
    return entryOf(tenant, text, this.#facts.get(factKey(SPACE, tenant, text)) as Value);
  }
}
