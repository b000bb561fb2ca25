/**
 * Random requests over a few names, so that they collide. Every text that erasure must remove holds a marker such as
 * `<m12>`, which can be searched for in the disk's bytes.
 */
import { formatGeneration } from '../../sdk/protocol/names.js';
import type { DraftOptions } from '../../storage/api/message.js';
import type { SessionBatch } from '../../storage/api/partition.js';
import type { TopicSettings } from '../../storage/api/rules.js';
import { partitionOfTopic } from '../../storage/api/topic-hash.js';
import type { Machine } from './machine.js';
import type { PartitionModel, PlainBatch, PlainDraft, PlainIntent } from './model.js';
import type { ModelTopic } from './model-topic.js';
import type { Random } from './random.js';
import type { Tenants } from './tenants.js';

const SESSION_MS = 7000;
const PATTERNS = ['a.*', 'a.**', 'b.**', '*.x.*', '**'];
const PREFIXES = ['a', 'b', 'a.x', 'b.é'];

interface Producer {
  tenant: number;
  id: string;
  number: number;
  /** Each may be sent again until the time that the store was asked to remember it. */
  sent: { partition: number; batch: PlainBatch & { session: SessionBatch } }[];
}

export class Workload {
  readonly #random: Random;
  /** Makes corrections and imports. It is a stream of its own, so a run without them keeps its other choices. */
  readonly #revisions: Random | undefined;
  readonly #machine: Machine;
  readonly #tenants: Tenants;
  readonly #namesPerTenant: number;
  readonly #producers = new Map<number, Producer>();
  #markers = 0;
  #batches = 0;
  #lastIntent = 0;

  constructor(random: Random, machine: Machine, tenants: Tenants, revisions?: Random) {
    this.#revisions = revisions;
    this.#random = random;
    this.#machine = machine;
    this.#tenants = tenants;
    this.#namesPerTenant = random.pick([2, 4, 4, 12]);
  }

  tenant() {
    return this.#tenants.live[this.#random.chance(0.75) ? 0 : 1];
  }

  names(tenant: number) {
    return Array.from({ length: this.#namesPerTenant }, (_, n) => `${PREFIXES[n % PREFIXES.length]}.<t${tenant}0${n}>`);
  }

  name(tenant: number) {
    return this.#random.pick(this.names(tenant));
  }

  partitionOf(tenant: number, topic: string) {
    return partitionOfTopic(tenant, topic, this.#machine.settings.partitions as number);
  }

  /** A name or a pattern. */
  selector(tenant: number) {
    return this.#random.chance(0.3) ? this.name(tenant) : this.#random.pick(PATTERNS);
  }

  selectors(tenant: number) {
    return Array.from({ length: this.#random.between(1, 2) }, () => this.selector(tenant));
  }

  marker() {
    return `<m${++this.#markers}>`;
  }

  settings(): TopicSettings {
    const random = this.#random;
    const settings: TopicSettings = {};
    if (random.chance(0.3)) settings.maxAgeMs = random.pick([1500, 10_000, null]);
    if (random.chance(0.25)) settings.maxMessages = random.pick([1, 3, 8, null]);
    if (random.chance(0.15)) settings.maxBytes = random.pick([100, 600]);
    if (random.chance(0.3)) settings.compact = random.chance(0.85);
    if (random.chance(0.15)) settings.idleTtlMs = random.pick([3000, 20_000]);
    return settings;
  }

  /** `models` only make requests likelier to hit something. */
  batch(models: PartitionModel[], size = this.#random.pick([1, 1, 2, 4, 8])) {
    const random = this.#random;
    const tenant = random.chance(0.02) ? random.pick(this.#tenants.everIds) : this.tenant();
    const first = this.name(tenant);
    const partition = this.partitionOf(tenant, first);
    const names = this.names(tenant).filter((name) => this.partitionOf(tenant, name) === partition);
    const drafts = Array.from({ length: size }, () => {
      const name = random.chance(0.6) ? first : random.pick(names);
      return this.#draft(name, partition, models[partition].topic(tenant, name), size > 8);
    });
    if (size <= 8) this.#revise(drafts, (name) => models[partition].topic(tenant, name));
    const batch: PlainBatch = { tenant, drafts, atomic: random.chance(0.3) };
    // The model cannot always tell a duplicate from a deleted id, and here that would decide what else is stored.
    if (batch.atomic && size > 1) {
      const suffix = ` of batch ${++this.#batches}`;
      for (const { options } of drafts) if (options.id !== undefined) options.id += suffix;
    }
    if (!random.chance(0.4)) return { partition, batch };
    const producer = this.#producer(tenant);
    const confirmed = Math.max(0, producer.number - random.below(6));
    const session = { id: producer.id, number: ++producer.number, confirmed, keepUntilMs: this.#now + SESSION_MS };
    producer.sent.push({ partition, batch: { ...batch, session } });
    return producer.sent[producer.sent.length - 1];
  }

  /** A recent batch of a session, to be sent again. */
  resend() {
    const producer = this.#producer(this.tenant());
    const recent = producer.sent.filter(({ batch }) => batch.session.keepUntilMs > this.#now).slice(-3);
    if (recent.length === 0) return undefined;
    const { partition, batch } = this.#random.pick(recent);
    return { partition, batch: { ...batch, session: { ...batch.session, keepUntilMs: this.#now + SESSION_MS } } };
  }

  /** The partition has answered, so what it still remembered of the session it now keeps for as long as this asked. */
  answered({ partition, batch: { tenant, session } }: { partition: number; batch: PlainBatch }) {
    for (const sent of session ? this.#producer(tenant).sent : []) {
      if (sent.partition !== partition || sent.batch.session.keepUntilMs <= this.#now) continue;
      sent.batch = { ...sent.batch, session: { ...sent.batch.session, keepUntilMs: this.#now + SESSION_MS } };
    }
  }

  /** A dead letter: a copy of some message, with its origin. */
  copy(models: PartitionModel[]) {
    const source = this.#someTopic(models);
    if (!source?.topic.messages.length || source.topic.tenant !== this.#tenants.live[0]) return undefined;
    const { tenant, topic, offset, payload, fields } = this.#random.pick(source.topic.messages);
    const origins = [{ topic, generation: source.generation, offset }, ...(fields.origins ?? [])];
    const options = { key: fields.key, publisher: fields.publisher, headers: { copy: this.marker() }, origins };
    const name = this.name(tenant);
    const batch = { tenant, drafts: [{ topic: name, payload, options }], atomic: false, internal: true };
    return { partition: this.partitionOf(tenant, name), batch };
  }

  intent(tenant: number, target: PlainIntent['target'], text?: string): PlainIntent {
    return { id: ++this.#lastIntent, tenant, target, text };
  }

  deletion(models: PartitionModel[]) {
    const random = this.#random;
    const kind = random.weighted({ topic: 5, pattern: 2, key: 3, publisher: 2, message: 5, oldest: 3 });
    const guardUntilMs = this.#now + random.pick([0, 0, 1000, 6000]);
    const source = this.#someTopic(models);
    const tenant = this.tenant();
    if (kind === 'key' || kind === 'publisher') {
      const text = this.#field(kind);
      const hash = this.#machine.store.keyedHash(tenant, text);
      return this.intent(tenant, { kind, topics: this.selectors(tenant), hash }, text);
    }
    if (kind === 'pattern' || !source) {
      return this.intent(tenant, { kind: 'pattern', pattern: this.selector(tenant), guardUntilMs });
    }
    const { topic, generation } = source;
    const life = { topic: topic.name, topicId: topic.topicId as number, generation };
    if (kind === 'topic') return this.intent(topic.tenant, { kind, ...life, guardUntilMs });
    const offset = random.between(Math.max(0, topic.floor - 1), topic.nextOffset - 1);
    if (kind === 'message' && this.#revisions?.chance(0.3)) {
      const offsets = { [generation]: [offset, offset + 1] };
      return this.intent(topic.tenant, { kind: 'replaced', offsets, topics: ['**'], at: this.#now });
    }
    return this.intent(topic.tenant, { kind, ...life, start: kind === 'message' ? offset : 0, end: offset + 1 });
  }

  get #now() {
    return this.#machine.clock.now();
  }

  /** Gives some drafts a time of their own, and may make one a correction, even of a message that is on its way. */
  #revise(drafts: PlainDraft[], known: (name: string) => ModelTopic | undefined) {
    const random = this.#revisions;
    if (!random) return;
    for (const { options } of drafts) {
      if (random.chance(0.08)) options.timestamp = Math.floor(this.#now) - random.pick([0, 200, 1400, 9000]);
    }
    if (!random.chance(0.3)) return;
    const { topic, options } = random.pick(drafts);
    options.replaces = Math.max(0, (known(topic)?.nextOffset ?? 0) + random.between(-4, 1));
    options.corrector = { author: { actor: 'someone', byToken: true }, ownOnly: random.chance(0.3) };
  }

  #field(kind: 'key' | 'publisher' | 'id') {
    return `<${kind[0]}${this.#random.below(kind === 'publisher' ? 2 : 4)}>`;
  }

  #producer(tenant: number) {
    const producer = this.#producers.get(tenant) ?? { tenant, id: `producer-${tenant}`, number: 0, sent: [] };
    this.#producers.set(tenant, producer);
    return producer;
  }

  #someTopic(models: PartitionModel[]) {
    const model = this.#random.pick(models);
    const topics = [...model.topics.values()].filter(({ topicId, nextOffset }) => topicId && nextOffset > 0);
    if (topics.length === 0) return undefined;
    const topic = this.#random.pick(topics);
    return { topic, generation: formatGeneration(model.index, topic.topicId as number) };
  }

  /** A draft of a flood is never refused, so that the flood gets through. */
  #draft(name: string, partition: number, known: ModelTopic | undefined, flood: boolean): PlainDraft {
    const random = this.#random;
    const marker = this.marker();
    const options: DraftOptions = {};
    if (random.chance(0.7)) options.key = this.#field('key');
    if (random.chance(0.3)) options.publisher = this.#field('publisher');
    if (flood) return { topic: name, payload: marker, options };
    if (random.chance(0.25)) options.id = this.#field('id');
    if (random.chance(0.08)) options.expectedOffset = (known?.nextOffset ?? 0) + random.below(2);
    if (random.chance(0.05) && known?.topicId) options.generation = formatGeneration(partition, known.topicId);
    if (random.chance(0.01)) options.final = true;
    const empty = options.key !== undefined && random.chance(0.12);
    if (empty || random.chance(0.1)) options.headers = { marker };
    return { topic: name, payload: empty ? '' : marker + '.'.repeat(random.pick([0, 0, 30, 30, 300, 1200])), options };
  }
}
