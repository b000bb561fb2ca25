/**
 * One seed's history of memberships, read marks, corrections, deleted topics and forgotten subjects, across crashes and
 * disk errors. After each step, every way of reading as a member must agree with a model. A step that failed must have
 * happened wholly or not at all.
 */
import { isDeepStrictEqual } from 'node:util';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { Draft, Format } from '../../storage/api/message.js';
import { type DeletionTarget, Outcome } from '../../storage/api/partition.js';
import { topicHash } from '../../storage/api/topic-hash.js';
import { Machine } from './machine.js';
import { Random } from './random.js';
import { Tenants } from './tenants.js';
import { demand, demandEqual } from './violation.js';

const TENANT = 1;
const BOUNDS = { tenant: TENANT, limit: 1000, maxBytes: 2 ** 20 };
const WHOLE = { limit: 100 };

interface Topic {
  nextOffset: number;
  messages: { offset: number; publisher: string; original?: number }[];
  members: Record<string, { publish: boolean; from?: number; readThrough?: number }>;
}

/** By name. A topic that does not exist is like an empty one. */
type Model = Record<string, Topic>;

const emptyTopic = (): Topic => ({ nextOffset: 0, messages: [], members: {} });

/** What each member of each topic must see. */
function viewOf(model: Model) {
  const views = Object.entries(model).flatMap(([topic, { messages, members }]) =>
    Object.entries(members).map(([subject, { publish, from = 0, readThrough = -1 }]) => {
      const shown = messages.filter(({ offset, original = offset }) => original >= from);
      const news = shown.filter((one) => (one.original ?? one.offset) > readThrough && one.publisher !== subject);
      const offsets = shown.map(({ offset }) => offset);
      const inbox = { publish, readThrough, unread: news.length, last: offsets.at(-1) };
      return [`${topic} ${subject}`, { inRoster: true, inListing: true, inbox, offsets, mine: offsets }];
    }),
  );
  return Object.fromEntries(views);
}

export async function simulateMembers(seed: number) {
  const simulation = new MemberSimulation(seed);
  try {
    await simulation.run();
    return { ...simulation.machine.counters, ...simulation.counters };
  } finally {
    await simulation.machine.dispose();
  }
}

class MemberSimulation {
  readonly machine: Machine;
  readonly counters = { erasedNames: 0, refusals: 0, corrections: 0 };
  readonly #random: Random;
  readonly #subjects = ['<u0>', '<u1>', '<u2>'];
  /** The names that have been deleted or forgotten, and are not used again. */
  readonly #retired: string[] = [];
  #model: Model = { 'room-0-': emptyTopic(), 'room-1-': emptyTopic() };
  #lastIntent = 0;

  constructor(seed: number) {
    this.#random = new Random(seed).fork();
    this.machine = new Machine(this.#random.fork(), new Tenants(), () => {});
  }

  async run() {
    const { machine } = this;
    const random = this.#random;
    await machine.start();
    for (let steps = random.between(20, 50); steps > 0; steps--) {
      machine.clock.advance(random.pick([0, 0, 300, 3000]));
      machine.threaten();
      const next = structuredClone(this.#model);
      const answered = await this.#attempt(this.#step(next));
      if (random.chance(0.1)) await this.#restart();
      const seen = await machine.finish(this.#observe(), 'Observing');
      if (answered || isDeepStrictEqual(seen, viewOf(next))) this.#model = next;
      const expected = viewOf(this.#model);
      demand(
        isDeepStrictEqual(seen, expected),
        () => `What members see: expected ${JSON.stringify(expected)}, got ${JSON.stringify(seen)}`,
      );
      if (!answered) await this.#learnMessages();
      if (random.chance(0.05)) await this.#erase();
    }
    for (const topic of Object.keys(this.#model)) await this.#deleteTopic(this.#model, topic);
    await this.#erase();
    await this.#restart();
    for (const partition of machine.store.partitions) {
      const usage = await machine.finish(partition.usage(TENANT), 'Asking for usage');
      demandEqual(usage, { topics: 0, storedBytes: 0 }, 'The usage of a tenant without topics');
    }
    await machine.close();
  }

  /** Resolves, once the store is well again, with whether the work was answered. */
  async #attempt(work: Promise<unknown>) {
    const { machine } = this;
    const failed = (error: unknown) => void machine.excuse(error, 'A call');
    const answered = await machine.finish(
      work.then(() => true, failed),
      'A call',
    );
    await machine.recover();
    return answered;
  }

  async #restart() {
    await this.machine.restart({ orderly: this.#random.chance(0.3) });
    await this.machine.recover();
  }

  /** Changes the model, and asks the store for the same. */
  async #step(model: Model) {
    const random = this.#random;
    const [topic, subject] = [random.pick(Object.keys(model)), random.pick(this.#subjects)];
    const { members, nextOffset } = model[topic];
    const old = members[subject];
    const partition = this.machine.store.partitionOf(TENANT, topic);
    const kind = random.weighted({ add: 8, remove: 2, publish: 12, mark: 3, deleteTopic: 1, forget: 1 });
    if (kind === 'publish') return this.#publish(model[topic], topic, subject);
    if (kind === 'deleteTopic') return this.#deleteTopic(model, topic);
    if (kind === 'forget') return this.#forget(model, subject);
    if (kind === 'mark') {
      const offset = nextOffset > 0 ? random.below(nextOffset) : undefined;
      if (offset === undefined) return;
      if (old) old.readThrough = Math.max(old.readThrough ?? 0, offset);
      return partition.markRead(TENANT, subject, topic, offset);
    }
    const terms = kind === 'add' ? { publish: random.chance(0.8), history: random.chance(0.5) } : undefined;
    if (!terms) delete members[subject];
    else
      members[subject] = {
        ...old,
        publish: terms.publish,
        from: terms.history ? undefined : (old?.from ?? nextOffset),
      };
    const [result] = await partition.changeMembers(TENANT, [{ subject, topic, terms }]);
    if ('error' in result) throw TopicmuxError.fromJSON(result.error);
    demandEqual(result, { existed: old !== undefined }, 'The answer to a change');
  }

  async #publish(state: Topic, topic: string, publisher: string) {
    const replaced = state.messages.length > 0 && this.#random.chance(0.3) && this.#random.pick(state.messages);
    const options = replaced ? { publisher, replaces: replaced.offset } : { publisher };
    const draft = Draft.of(topic, Buffer.from('.'.repeat(this.#random.pick([1, 200]))), Format.Text, options);
    draft.hash = topicHash(TENANT, draft.topicBytes, 0, draft.topicEnd);
    const allowed = state.members[publisher]?.publish;
    if (allowed) {
      const correction = replaced && { original: replaced.original ?? replaced.offset };
      state.messages = state.messages.filter((message) => message !== replaced);
      state.messages.push({ offset: state.nextOffset++, publisher, ...correction });
    }
    const batch = { tenant: TENANT, drafts: [draft], atomic: false, asMember: { subject: publisher, indexes: [0] } };
    const { outcomes } = await this.machine.store.partitionOf(TENANT, topic).publish(batch);
    demandEqual(outcomes[0], allowed ? Outcome.Stored : Outcome.Refused, "The outcome of a member's publish");
    if (!allowed) this.counters.refusals++;
    else if (replaced) this.counters.corrections++;
  }

  /** Half of the names are used again, by a topic that must begin without members. */
  async #deleteTopic(model: Model, topic: string) {
    const reused = this.#random.chance(0.5);
    delete model[topic];
    model[reused ? topic : `room-${this.#lastIntent + 2}-`] = emptyTopic();
    if (!reused) this.#retired.push(topic);
    await this.#intend({ kind: 'pattern', pattern: topic, guardUntilMs: 0 });
  }

  async #forget(model: Model, subject: string) {
    for (const state of Object.values(model)) {
      delete state.members[subject];
      state.messages = state.messages.filter(({ publisher }) => publisher !== subject);
    }
    this.#subjects[this.#subjects.indexOf(subject)] = `<u${this.#lastIntent + 3}>`;
    this.#retired.push(subject);
    const hash = this.machine.store.keyedHash(TENANT, subject);
    await this.#intend({ kind: 'publisher', topics: ['**'], hash, forgets: true });
  }

  /** Like the gateway, it sends an intent until every partition has accepted it. */
  async #intend(target: DeletionTarget) {
    const intents = [{ id: ++this.#lastIntent, tenant: TENANT, target }];
    const send = () => Promise.all(this.machine.store.partitions.map((partition) => partition.apply(intents)));
    while (!(await this.#attempt(send())));
  }

  /** A failed publish that no member can see may or may not have been stored. */
  async #learnMessages() {
    for (const [topic, state] of Object.entries(this.#model)) {
      const { messages, nextOffset } = await this.machine.finish(this.#read(topic), 'Reading');
      state.nextOffset = nextOffset;
      state.messages = messages.map(({ offset, fields: { publisher, original } }) =>
        original === undefined ? { offset, publisher } : { offset, publisher, original },
      );
    }
  }

  async #read(topic: string, subjectHash?: string) {
    const partition = this.machine.store.partitionOf(TENANT, topic);
    const messages = [];
    for (let offset = 0; ; ) {
      const slice = await partition.readTopic({ ...BOUNDS, topic, subjectHash, start: { offset } });
      messages.push(...slice.messages);
      offset = slice.continueOffset;
      if (offset >= (slice.state?.nextOffset ?? 0)) return { messages, nextOffset: offset };
    }
  }

  /** Has an entry wherever any read shows a subject anything of a topic. */
  async #observe() {
    const { store } = this.machine;
    const views = {};
    const note = (topic: string, subject: string, found: object) => {
      const nothing = { offsets: [], mine: [] };
      views[`${topic} ${subject}`] = { ...nothing, ...views[`${topic} ${subject}`], ...found };
    };
    const topics = [...new Set([...Object.keys(this.#model), ...this.#retired.filter((name) => name[0] !== '<')])];
    const subjects = [...this.#subjects, ...this.#retired.filter((name) => name[0] === '<')];
    for (const topic of topics) {
      const partition = store.partitionOf(TENANT, topic);
      const roster = await partition.membersOf(TENANT, topic, WHOLE);
      for (const { subject } of roster?.memberships ?? []) note(topic, subject, { inRoster: true });
      for (const subject of subjects) {
        const { messages } = await this.#read(topic, store.keyedHash(TENANT, subject));
        if (messages.length > 0) note(topic, subject, { offsets: messages.map(({ offset }) => offset) });
        const [entry] = await partition.readInbox(TENANT, subject, [topic], BOUNDS.maxBytes);
        if (!entry) continue;
        const { publish, readThrough = -1, unread, lastMessage } = entry;
        note(topic, subject, { inbox: { publish, readThrough, unread, last: lastMessage?.offset } });
      }
    }
    for (const subject of subjects) {
      const member = { subjectHash: store.keyedHash(TENANT, subject), topics: ['**'] };
      for (const partition of store.partitions) {
        const { memberships } = await partition.membershipsOf(TENANT, subject, WHOLE);
        for (const { topic } of memberships) note(topic, subject, { inListing: true });
        for (let slice = { position: 0, atEnd: false, messages: [] }; !slice.atEnd; ) {
          slice = await partition.readMany({ ...BOUNDS, topics: [], member, after: slice.position });
          for (const { topic, offset } of slice.messages) {
            note(topic, subject, { mine: [...(views[`${topic} ${subject}`]?.mine ?? []), offset] });
          }
        }
      }
    }
    return views;
  }

  async #erase() {
    const { machine } = this;
    let isErased = false;
    const erasing = Promise.all(machine.store.partitions.map((partition) => partition.erase(0))).then(() => {
      isErased = true;
    });
    await machine.rest(machine.settings.eraseWithinMs, () => isErased);
    await machine.finish(erasing, 'Erasing');
    for (const [path, bytes] of machine.disk.possibleContents()) {
      const left = this.#retired.find((name) => bytes.includes(name));
      demand(!left, () => `${left} should have been erased, but is in ${path}`);
    }
    this.counters.erasedNames += this.#retired.length;
  }
}
