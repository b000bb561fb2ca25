/** What one partition should hold, written from the contract with no log, index or cache. */
import { covers, formatGeneration } from '../../sdk/protocol/names.js';
import type { ReplacedTarget } from '../../storage/api/corrections.js';
import type { DraftOptions, Origin } from '../../storage/api/message.js';
import { type DeletionTarget, Outcome, type PublishResults, type SessionBatch } from '../../storage/api/partition.js';
import type { TopicSettings } from '../../storage/api/rules.js';
import type { StoreSettings } from '../../storage/api/settings.js';
import { encodeFields } from '../../storage/log/extensions.js';
import type { Model } from './histories.js';
import { type ModelMessage, ModelTopic } from './model-topic.js';
import type { Tenants } from './tenants.js';
import { demand, demandEqual } from './violation.js';

export interface PlainDraft {
  topic: string;
  payload: string;
  options: DraftOptions;
}

export interface PlainBatch {
  tenant: number;
  drafts: PlainDraft[];
  atomic: boolean;
  internal?: boolean;
  session?: SessionBatch;
  /** For the model: whether a correction finds a doubtful message gone. */
  missesDoubtful?: boolean;
}

/** A key or a publisher comes with the text that its hash stands for. */
export interface PlainIntent {
  id: number;
  tenant: number;
  target: DeletionTarget | ReplacedTarget | { kind: 'review'; pattern: string };
  text?: string;
}

interface Result {
  outcome: Outcome;
  /** Another outcome that is as right. */
  or?: Outcome;
  offset?: number;
  topicId?: number;
}

interface Session {
  highest: number;
  confirmed: number;
  results: Record<number, Result[]>;
}

/** The store deletes up to this many of a topic's oldest on the spot. */
const COUNTED_AT_ONCE = 256;

export class PartitionModel implements Model<PartitionModel> {
  topics = new Map<string, ModelTopic>();
  /** Every message that was stored in this round, even if it has gone. */
  stored: ModelMessage[] = [];
  #guards = new Map<string, { tenant: number; pattern: string; untilMs: number }>();
  #sessions = new Map<string, Session>();
  /** `stamp` is the time that a record gets, which never falls. */
  #counts = { now: 0, stamp: 0, order: 0, intent: 0, topicId: 0 };

  constructor(
    readonly index: number,
    readonly tenants: Tenants,
    readonly settings: StoreSettings,
  ) {}

  clone() {
    const copy = new PartitionModel(this.index, this.tenants, this.settings);
    for (const [key, topic] of this.topics) copy.topics.set(key, topic.clone());
    copy.stored = [...this.stored];
    copy.#guards = new Map(this.#guards);
    copy.#sessions = new Map(this.#sessions);
    copy.#counts = { ...this.#counts };
    return copy;
  }

  fingerprint() {
    const topics = [...this.topics.keys()].sort().map((key) => {
      const { doubtful, unswept, floor, ids, earlierTopicId, ...topic } = this.topics.get(key) as ModelTopic;
      // The store keeps only a hash of an id, so here it must not pass for a marker.
      return { ...topic, ids: JSON.stringify([...ids]).replaceAll('<', '') };
    });
    return JSON.stringify([topics, [...this.#guards.values()], [...this.#sessions], this.#counts.intent]);
  }

  absorb(other: PartitionModel) {
    for (const [key, topic] of this.topics) topic.absorb(other.topics.get(key) as ModelTopic);
    this.#counts.order = Math.max(this.#counts.order, other.#counts.order);
  }

  topic(tenant: number, name: string) {
    return this.topics.get(`${tenant} ${name}`);
  }

  settingsOf(topic: ModelTopic): TopicSettings {
    return { ...this.tenants.policyFor(topic.tenant, topic.name), ...topic.settings };
  }

  age(now = this.#counts.now) {
    this.#counts.now = now;
    this.#counts.stamp = Math.max(this.#counts.stamp, now);
    for (const [key, topic] of this.topics) {
      if (!topic.age(now, this.settingsOf(topic), this.settings.keyDeleteRetentionMs)) this.topics.delete(key);
    }
    for (const [key, { untilMs }] of this.#guards) if (untilMs <= now) this.#guards.delete(key);
  }

  /** Learns a topic's id, or checks it. No id serves two lives. */
  identify(topic: ModelTopic, topicId: number) {
    demand(topicId > topic.earlierTopicId, () => `${topic.name} reuses the id ${topicId}`);
    topic.topicId ??= topicId;
    demandEqual(topicId, topic.topicId, `The id of ${topic.name}`);
    this.#counts.topicId = Math.max(this.#counts.topicId, topicId);
  }

  /** Without an answer, the call failed and is supposed to have taken effect. */
  publish(batch: PlainBatch, answer: PublishResults | undefined) {
    const { session: mark, tenant, drafts } = batch;
    const key = `${tenant} ${mark?.id}`;
    const session = this.#sessions.get(key) ?? { highest: 0, confirmed: 0, results: {} };
    let results: Result[];
    if (mark && mark.number <= session.highest) {
      const mayForget = mark.number <= session.confirmed && answer?.outcomes[0] === Outcome.Forgotten;
      results = (!mayForget && session.results[mark.number]) || drafts.map(() => ({ outcome: Outcome.Forgotten }));
    } else {
      results = this.#store(batch, answer);
      const confirmed = Math.max(session.confirmed, mark?.confirmed ?? 0);
      const kept = { ...session.results, [mark?.number ?? 0]: results };
      if (mark) this.#sessions.set(key, { highest: mark.number, confirmed, results: kept });
    }
    for (const [index, { outcome, or, offset, topicId }] of answer ? results.entries() : []) {
      const what = `of draft ${index} for ${drafts[index].topic}`;
      if (or !== undefined && answer?.outcomes[index] === or) continue;
      demandEqual(answer?.outcomes[index], outcome, `The outcome ${what}`);
      if (offset !== undefined) demandEqual(answer?.offsets[index], offset, `The offset ${what}`);
      if (topicId !== undefined) demandEqual(answer?.topicIds[index], topicId, `The topic id ${what}`);
    }
    this.age();
  }

  configure(tenant: number, name: string, settings: TopicSettings, answer?: { created: boolean }) {
    const existing = this.topic(tenant, name);
    if (answer) demandEqual(answer.created, !existing, `Whether ${name} was created`);
    (existing ?? this.#create(tenant, name)).settings = settings;
    this.age();
  }

  apply(intents: PlainIntent[]) {
    for (const intent of intents) {
      const before = [...this.topics.values()].map((topic) => [topic, topic.heldIds()] as const);
      if (intent.id > this.#counts.intent) this.#delete(intent);
      for (const [topic, ids] of before) topic.noteDeleted(ids);
      this.#counts.intent = Math.max(this.#counts.intent, intent.id);
    }
    this.age();
  }

  #create(tenant: number, name: string) {
    const topic = new ModelTopic(tenant, name, this.#counts.stamp, this.#counts.topicId);
    this.topics.set(`${tenant} ${name}`, topic);
    return topic;
  }

  #store(batch: PlainBatch, answer: PublishResults | undefined): Result[] {
    if (!this.tenants.exists(batch.tenant)) return batch.drafts.map(() => ({ outcome: Outcome.TenantGone }));
    const refusals = new Map<string, { index: number; outcome: Outcome }>();
    const trial = batch.atomic ? this.clone() : undefined;
    const inTrial = { ...batch, isTrial: batch.drafts.length > 1 };
    for (const [index, draft] of trial ? batch.drafts.entries() : []) {
      const { outcome } = (trial as PartitionModel).#storeOne(inTrial, draft);
      if (outcome > Outcome.Duplicate && !refusals.has(draft.topic)) refusals.set(draft.topic, { index, outcome });
    }
    return batch.drafts.map((draft, index) => {
      const refusal = refusals.get(draft.topic);
      if (refusal) return { outcome: refusal.index === index ? refusal.outcome : Outcome.Companion };
      const result = this.#storeOne(batch, draft);
      const topic = this.topic(batch.tenant, draft.topic);
      if (result.outcome > Outcome.Duplicate || !topic) return result;
      if (answer?.outcomes[index] === result.outcome) this.identify(topic, answer.topicIds[index]);
      return { ...result, topicId: topic.topicId };
    });
  }

  #storeOne(batch: PlainBatch & { isTrial?: boolean }, { topic: name, payload, options }: PlainDraft): Result {
    const { tenant, internal } = batch;
    const { expectedOffset, generation, timestamp, corrector, ...fields } = options;
    const { stamp } = this.#counts;
    let topic = this.topic(tenant, name);
    const settings = topic ? this.settingsOf(topic) : this.tenants.policyFor(tenant, name);
    const id = `${fields.publisher} ${fields.id}`;
    const guards = [...this.#guards.values()].filter((guard) => guard.tenant === tenant);
    if (generation !== undefined && generation !== formatGeneration(this.index, topic?.topicId ?? 0)) {
      return { outcome: Outcome.WrongGeneration };
    }
    const first = topic?.ids.get(id);
    if (first?.deleted) return { outcome: Outcome.IdDeleted, offset: first.offset };
    if (topic && first) {
      // A deletion may have come before retention or compaction took the message.
      const or = topic.surelyHolds(first.offset) ? undefined : Outcome.IdDeleted;
      return { outcome: Outcome.Duplicate, or, offset: first.offset };
    }
    if (topic?.sealed) return { outcome: Outcome.Sealed };
    if (!topic && !internal && guards.some(({ pattern }) => covers(pattern, name))) return { outcome: Outcome.Guarded };
    if (!topic && !internal && settings.autoCreate === false) return { outcome: Outcome.NotCreated };
    if (settings.compact && fields.key === undefined && !internal) return { outcome: Outcome.KeyRequired };
    const offset = topic?.nextOffset ?? 0;
    if ((expectedOffset ?? offset) !== offset) return { outcome: Outcome.OffsetConflict, offset };
    if ((timestamp ?? Infinity) < (topic?.lastPublishAt ?? 0)) return { outcome: Outcome.TooEarly };
    if (fields.replaces !== undefined) {
      const old = topic?.messages.find((message) => message.offset === fields.replaces);
      if (!old || (batch.missesDoubtful && topic?.doubtful.has(old.offset))) return { outcome: Outcome.NotReplaceable };
      if (corrector?.ownOnly && old.fields.publisher !== fields.publisher) return { outcome: Outcome.NotOwn };
      fields.original = old.fields.original ?? old.offset;
      topic?.remove((message) => message === old, { counted: 'at once' });
    }

    topic ??= this.#create(tenant, name);
    const bytes = Buffer.byteLength(payload) + encodeFields(fields).length;
    const message = {
      tenant,
      topic: name,
      offset,
      timestamp: timestamp ?? stamp,
      loggedAt: stamp,
      order: ++this.#counts.order,
      payload,
      fields,
      bytes,
    };
    topic.messages.push(message);
    this.stored.push(message);
    topic.nextOffset++;
    // In one atomic batch, no import may follow a message that gets the log's time.
    topic.lastPublishAt = timestamp ?? (batch.isTrial ? Infinity : stamp);
    topic.sealed = fields.final === true;
    if (fields.id !== undefined) topic.ids.set(id, { offset, untilMs: stamp + this.settings.dedupeWindowMs });
    return { outcome: Outcome.Stored, offset };
  }

  #delete({ tenant, target, text }: PlainIntent) {
    if ('guardUntilMs' in target) {
      const pattern = 'topic' in target ? target.topic : target.pattern;
      this.#guards.set(`${tenant} ${pattern}`, { tenant, pattern, untilMs: target.guardUntilMs });
    }
    for (const [key, guard] of target.kind === 'tenant' ? this.#guards : []) {
      if (guard.tenant === tenant) this.#guards.delete(key);
    }
    for (const [key, topic] of this.topics) {
      if (topic.tenant !== tenant || target.kind === 'review') continue;
      const named = 'topicId' in target && topic.name === target.topic && topic.topicId === target.topicId;
      const matched = target.kind === 'pattern' && covers(target.pattern, topic.name);
      if (target.kind === 'tenant' || matched || (named && target.kind === 'topic')) this.topics.delete(key);
      if (named && target.kind === 'message')
        topic.remove(({ offset }) => offset === target.start, { counted: 'at once' });
      if (named && target.kind === 'oldest') {
        topic.raiseFloor(target.end, target.end - topic.floor > COUNTED_AT_ONCE ? 'later' : 'at once');
      }
      const generation = formatGeneration(this.index, topic.topicId ?? 0);
      const isReplaced = ({ offset, fields }: ModelMessage, { offsets }: ReplacedTarget) =>
        [{ generation, offset }, ...(fields.origins ?? [])].some((at) => offsets[at.generation]?.includes(at.offset));
      const isCovered = (message: ModelMessage) =>
        target.kind === 'replaced' ? isReplaced(message, target) : coversContent(target, text, message);
      topic.remove(isCovered, { counted: 'later' });
    }
  }
}

/** Whether a deletion takes the message for its key or publisher, or for being a copy of something that it takes. */
function coversContent(target: DeletionTarget, text: string | undefined, { topic, fields }: ModelMessage) {
  const origins = fields.origins ?? [];
  if ('hash' in target) {
    const names = [topic, ...origins.map((origin) => origin.topic)];
    return fields[target.kind] === text && names.some((name) => target.topics.some((one) => covers(one, name)));
  }
  return origins.some((origin: Origin) => {
    if (target.kind === 'pattern') return covers(target.pattern, origin.topic);
    if (target.kind === 'tenant' || origin.topic !== target.topic) return false;
    // A topic's deletion reaches back to the earlier lives of its name.
    if (target.kind === 'topic') return Number.parseInt(origin.generation.split('-')[1], 36) <= target.topicId;
    return origin.generation === target.generation && origin.offset >= target.start && origin.offset < target.end;
  });
}
