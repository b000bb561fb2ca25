/** Calls one data partition, and holds what it answers against the model. */
import { Draft, Format, type StoredMessage } from '../../storage/api/message.js';
import type { PublishResults, TopicRead } from '../../storage/api/partition.js';
import type { TopicSettings } from '../../storage/api/rules.js';
import { topicHash } from '../../storage/api/topic-hash.js';
import { Client, type Scene } from './client.js';
import { GroupWorker } from './group-worker.js';
import type { Path } from './histories.js';
import type { PartitionModel, PlainBatch, PlainIntent } from './model.js';
import * as readings from './readings.js';
import { demand, demandEqual } from './violation.js';
import type { Workload } from './workload.js';

const { allMessages, certainMessages, checkReading, textOf } = readings;
const EVERYTHING = { limit: 10_000, maxBytes: 2 ** 24 };

export class PartitionClient extends Client<PartitionModel> {
  readonly #index: number;
  readonly #workload: Workload;
  /** Sent, or to be sent, and not yet accepted. */
  #intents: PlainIntent[] = [];
  /** What was read during this round, and what the watcher was told. */
  #readings: { reading: readings.Reading; startedAt: number }[] = [];
  #watched: StoredMessage[] = [];
  readonly #sequences = new Map<number, string>();
  #position = 0;
  #worker: GroupWorker | undefined;

  constructor(scene: Scene, workload: Workload, model: PartitionModel) {
    super(scene, `partition-0${model.index}`, model);
    this.#index = model.index;
    this.#workload = workload;
  }

  get hasIntents() {
    return this.#intents.length > 0;
  }

  async watch() {
    const stream = this.target().watch();
    // More tenants than a run ever makes.
    for (let tenant = 1; tenant <= 1000; tenant++) stream.want(['tenant', tenant], true);
    for await (const events of stream) {
      for (const event of events) if (event.kind === 'published') this.#watched.push(...event.messages);
    }
  }

  publish(batch: PlainBatch) {
    const drafts = batch.drafts.map(({ topic, payload, options }) => {
      const draft = Draft.of(topic, Buffer.from(payload), Format.Text, options);
      draft.hash = topicHash(batch.tenant, draft.topicBytes, 0, draft.topicEnd);
      return draft;
    });
    const send = () => this.target().publish({ ...batch, drafts });
    // A correction may find a doubtful message, or not.
    const ways = batch.drafts.some(({ options }) => options.replaces !== undefined) ? 2 : 1;
    const apply = (model: PartitionModel, answer: PublishResults | undefined, way: number) =>
      model.publish({ ...batch, missesDoubtful: way === 1 }, answer);
    return this.write(batch, true, send, apply, ways);
  }

  configure(tenant: number, topic: string, settings: TopicSettings) {
    const send = () => this.target().configure(tenant, topic, settings);
    this.write({ tenant, topic, settings }, false, send, (model, answer) =>
      model.configure(tenant, topic, settings, answer),
    );
  }

  /** Sends these after any that failed before. */
  async apply(added: PlainIntent[]) {
    const intents = [...this.#intents, ...added];
    this.#intents = intents;
    const sent = intents.map(({ id, tenant, target }) => ({ id, tenant, target }));
    // A hash differs from store to store, so it stays out of the trace.
    const shown = intents.map((intent) => ({ ...intent, target: { ...intent.target, hash: undefined } }));
    if (
      await this.write(
        shown,
        false,
        () => this.target().apply(sent),
        (model) => model.apply(intents),
      )
    )
      this.#intents = [];
  }

  /** Reads while writes and faults go on. */
  read() {
    this.#observe('A read', async () => [await this.#randomRead()]);
  }

  /** Takes one step as a worker of the first tenant's group. */
  work() {
    const { random } = this.scene;
    const worker = this.#currentWorker();
    const step = random.weighted({ pull: 5, ack: 4, nack: 1 });
    this.#observe(`A group's ${step}`, async () => {
      if (step === 'pull') return (await worker.pull(random.pick([1, 4, 1000]))).readings;
      await worker.settle({ kind: step }, random.pick([0.5, 1]));
      return [];
    });
  }

  /** At rest, and once no lease or backoff is left: the group must be given all that it has not acknowledged. */
  async drainGroup() {
    const worker = this.#currentWorker();
    for (let more = true, pulls = 0; more; pulls++) {
      demand(pulls < 5000, () => 'The group never runs dry');
      const pulled = await worker.pull(1000);
      this.histories.narrow((model) => {
        for (const reading of pulled.readings) checkReading(reading, allMessages(model), certainMessages(model));
      });
      await worker.settle({ kind: 'ack' }, 1);
      more = pulled.more;
    }
    const rest = { what: 'The group', messages: [], spans: worker.isOwed.bind(worker) };
    this.histories.narrow((model) => checkReading(rest, [], certainMessages(model)));
  }

  /** Reads everything at rest. With `swept`, an erasure has just ended, so counts must be exact. */
  async audit({ swept = false } = {}) {
    const { random } = this.scene;
    const partition = this.target();
    const workload = this.#workload;
    const { tenants } = this.histories.states[0];
    for (const tenant of tenants.everIds) {
      const names = workload.names(tenant).filter((name) => workload.partitionOf(tenant, name) === this.#index);
      const read = (topic: string) =>
        readings.readTopic(partition, { tenant, topic, start: { offset: 0 }, ...EVERYTHING });
      const topics = await Promise.all(names.map(read));
      this.histories.narrow((model) => {
        for (const [at, reading] of topics.entries()) {
          const topic = model.topic(tenant, names[at]);
          if (swept) topic?.unswept.clear();
          readings.checkTopic(model, topic, reading, reading.slice.state);
        }
      });
      this.#checkSequences(topics.flatMap(({ messages }) => messages));
      const states = topics.flatMap(({ slice }) => slice.state ?? []);
      await this.#checkListing(
        tenant,
        states.map(({ topic }) => topic),
      );
      if (!swept) continue;
      const usage = { topics: states.length, storedBytes: readings.sum(states.map(({ bytes }) => bytes)) };
      demandEqual(await partition.usage(tenant), usage, `The usage of tenant ${tenant}`);
    }
    const position = await partition.position();
    demand(position >= this.#position, () => `The log went back from ${this.#position} to ${position}`);
    this.#position = position;
    const newest = { count: random.between(1, 3), through: position };
    const tenant = workload.tenant();
    const request = { tenant, topics: workload.selectors(tenant), after: 0, newest, ...this.#bounds() };
    const [latest, ...others] = await Promise.all([
      readings.readMany(partition, request),
      this.#randomRead(),
      this.#randomRead(),
    ]);
    this.histories.narrow((model) => {
      readings.checkNewest(latest, newest.count, model);
      for (const reading of others) checkReading(reading, allMessages(model), certainMessages(model));
    });
  }

  /** Returns the check that compaction by key has dropped all that it can now. */
  condemnKeys() {
    const { clock, settings } = this.scene.machine;
    const [model, ...others] = this.histories.states;
    const topics =
      others.length > 0 ? [] : [...model.topics.values()].filter((topic) => model.settingsOf(topic).compact);
    const due = new Set(topics.flatMap((topic) => topic.compactable(clock.now() - settings.keyDeleteRetentionMs)));
    return () => {
      for (const topic of topics) topic.remove((message) => due.has(message), { counted: 'at once' });
    };
  }

  protected target() {
    return this.scene.machine.store.partitions[this.#index];
  }

  protected override explain() {
    for (const model of this.histories.states) model.stored = [];
    this.histories.advance(this.calls, (path) => this.#checkRound(path));
    this.#checkSequences([...this.#watched, ...this.#readings.flatMap(({ reading }) => reading.messages)]);
    this.#readings = [];
    this.#watched = [];
  }

  /** Whatever anyone was shown is durable, and a read sees every call that was answered before it began. */
  #checkRound(path: Path<PartitionModel>) {
    const last = path[path.length - 1].model;
    const answered = path.flatMap(({ model, call }, at) =>
      call && !call.failed ? model.stored.slice(path[at - 1].model.stored.length) : [],
    );
    checkReading({ what: 'The watcher', messages: this.#watched, spans: () => true }, last.stored, answered);
    for (const { reading, startedAt } of this.#readings) {
      const seen = path.findLastIndex(({ call }) => !call || (!call.failed && call.endedAt < startedAt));
      const { model } = path[seen];
      const lasting = new Set(certainMessages(last));
      const allowed = [...allMessages(model), ...last.stored.slice(model.stored.length)];
      checkReading(
        reading,
        allowed,
        allMessages(model).filter((message) => lasting.has(message)),
      );
    }
  }

  #currentWorker() {
    const [tenant] = this.histories.states[0].tenants.live;
    if (this.#worker?.spec.tenant !== tenant) this.#worker = new GroupWorker(this.scene, this.#index, tenant);
    return this.#worker;
  }

  #observe(what: string, look: () => Promise<readings.Reading[]>) {
    const startedAt = ++this.events;
    const { machine } = this.scene;
    const seen = (found: readings.Reading[]) =>
      this.#readings.push(...found.map((reading) => ({ reading, startedAt })));
    this.track(look().then(seen, (error) => machine.excuse(error, what)));
  }

  #checkSequences(messages: StoredMessage[]) {
    for (const message of messages) {
      const text = this.#sequences.get(message.sequence) ?? textOf(message);
      demandEqual(textOf(message), text, `The message with sequence ${message.sequence}`);
      this.#sequences.set(message.sequence, text);
    }
  }

  async #checkListing(tenant: number, names: string[]) {
    const { random } = this.scene;
    const range = { prefix: random.pick(['', '', 'a.', 'b.é']), limit: random.pick([1, 3, 100]) };
    const after = random.chance(0.3) ? this.#workload.name(tenant) : undefined;
    const listed = await this.target().listTopics(tenant, { ...range, after });
    const expected = names.filter((name) => name.startsWith(range.prefix) && name > (after ?? '')).sort();
    demandEqual(
      listed.map(({ topic }) => topic),
      expected.slice(0, range.limit),
      `Listing ${JSON.stringify(range)} after ${after}`,
    );
  }

  #bounds() {
    const { random } = this.scene;
    return { limit: random.pick([2, 5, 1000]), maxBytes: random.pick([300, 2 ** 20, 2 ** 20]) };
  }

  #randomRead(): Promise<readings.Reading> {
    const { random, machine } = this.scene;
    const tenant = this.#workload.tenant();
    const timeMs = machine.clock.now() - random.pick([0, 100, 2000, 20_000]);
    if (random.chance(0.5)) {
      const request = { tenant, topics: this.#workload.selectors(tenant), after: 0, ...this.#bounds() };
      return readings.readMany(this.target(), request, random.chance(0.3) ? timeMs : undefined);
    }
    const topic = this.#workload.name(tenant);
    const offset = random.below((this.histories.states[0].topic(tenant, topic)?.nextOffset ?? 0) + 1);
    const start = random.pick<TopicRead['start']>([{ offset }, { before: offset }, { before: Infinity }, { timeMs }]);
    return readings.readTopic(this.target(), { tenant, topic, start, ...this.#bounds() });
  }
}
