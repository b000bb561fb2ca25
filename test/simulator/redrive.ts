/**
 * One seed's history of groups that give up on messages and redrive them, across crashes, disk errors and clock steps.
 *
 * Three groups share one dead-letter topic: two of the first tenant, and one over all tenants that has the name of one
 * of those. Each may be redriven only what it gave up on itself, is never given what it has finished, and in the end
 * has acknowledged every message. The gateway's own code moves the dead letters.
 */
import { DeadLetters } from '../../gateway/core/groups/dead-letters.js';
import { originalOf } from '../../storage/api/dead-letters.js';
import { ALL_TENANTS, type GroupSpec, type Isolation, type Redrive } from '../../storage/api/groups.js';
import { Draft, Format, type StoredMessage } from '../../storage/api/message.js';
import { Outcome } from '../../storage/api/partition.js';
import { topicHash } from '../../storage/api/topic-hash.js';
import { Machine } from './machine.js';
import { Random } from './random.js';
import { Tenants } from './tenants.js';
import { demand, demandEqual } from './violation.js';

const ACK_WAIT_MS = 2000;
const DEAD_LETTERS = 'failed';
const TENANTS = [1, 2];

/** What is known of one group. A message is named by its payload, and a redriven one by its letter's place as well. */
interface Model {
  name: string;
  spec: GroupSpec;
  /** Sent, whether or not it was answered. */
  acked: Set<string>;
  gaveUp: Map<string, number>;
  /** Answered, and so durable. */
  finished: Set<string>;
  /** The letters that have been delivered, for each message. */
  redriven: Map<string, Set<string>>;
  askedToRedrive: boolean;
}

export async function simulateRedrive(seed: number) {
  const simulation = new RedriveSimulation(seed);
  try {
    await simulation.run();
    return { ...simulation.machine.counters, redriven: simulation.redriven };
  } finally {
    await simulation.machine.dispose();
  }
}

function modelOf(id: number, tenant: number, name: string): Model {
  const limits = { ackWaitMs: ACK_WAIT_MS, maxInFlightPerTopic: 1, maxDeliveries: 1000, backoffMs: [] };
  const spec = {
    ...limits,
    tenant,
    id,
    epoch: 1,
    revision: 0,
    start: [0, 0],
    topics: ['a.*'],
    deadLetter: DEAD_LETTERS,
  };
  const known = { acked: new Set<string>(), finished: new Set<string>(), gaveUp: new Map(), redriven: new Map() };
  return { name, spec, ...known, askedToRedrive: false };
}

class RedriveSimulation {
  readonly machine: Machine;
  redriven = 0;
  readonly #random: Random;
  readonly #groups = [modelOf(1, 1, 'jobs'), modelOf(2, 1, 'other'), modelOf(3, ALL_TENANTS, 'jobs')];
  /** By payload. `stored` once its publish was answered, and `offset` once a group has seen it. */
  readonly #messages = new Map<string, { tenant: number; topic: string; stored: boolean; offset?: number }>();

  constructor(seed: number) {
    this.#random = new Random(seed).fork();
    this.machine = new Machine(this.#random.fork(), new Tenants(), () => {});
  }

  async run() {
    const { machine } = this;
    const random = this.#random;
    await machine.start();
    // Enough for the group over all tenants to leave this tenant behind.
    if (random.chance(0.1)) await machine.finish(this.#publish(2, 700, 2000), 'A flood');
    for (let rounds = random.between(10, 25); rounds > 0; rounds--) {
      this.#disturbTime();
      machine.threaten();
      machine.clock.advance(random.pick([0, 0, 300, 3000]));
      const calls = Array.from({ length: random.between(2, 5) }, () => this.#step());
      await machine.finish(
        Promise.all(calls.map((call) => call.catch((error) => machine.excuse(error, 'A call')))),
        'A round',
      );
      await machine.recover();
      if (random.chance(0.1)) await machine.restart({ orderly: random.chance(0.3) });
      await machine.recover();
    }
    await machine.restart({ orderly: false });
    await machine.recover();
    for (const group of this.#groups) await machine.finish(this.#drain(group), 'Draining');
    await machine.close();
  }

  #disturbTime() {
    const { time, clock, counters } = this.machine;
    const kind = this.#random.weighted({ none: 6, step: 3, suspend: 1 });
    if (kind === 'none') return;
    counters.clockSteps++;
    time.setError(0);
    // A step that is still ahead at the next restart is believed.
    if (kind === 'step') time.setError(this.#random.pick([1, -1]) * this.#random.pick([61_000, 400 * 86_400_000]));
    else clock.suspend(this.#random.pick([5000, 3_600_000]));
  }

  async #step() {
    const random = this.#random;
    const group = random.pick(this.#groups);
    const kind = random.weighted({ publish: 3, work: 8, move: 3, redrive: 3 });
    if (kind === 'publish') await this.#publish(random.pick(TENANTS), random.between(1, 4), 3);
    if (kind === 'work') await this.#work(group, random.below(this.#partitions.length), random.pick([1, 4, 100]), 0.5);
    if (kind === 'move' || kind === 'work') await this.#move(group);
    if (kind === 'redrive') await this.#redrive(group, random.chance(0.4) ? [`a.${random.below(3)}`] : undefined);
  }

  get #partitions() {
    return this.machine.store.partitions;
  }

  async #publish(tenant: number, count: number, topics: number) {
    const texts = Array.from({ length: count }, (_, index) => `m${this.#messages.size + index}`);
    const shares = new Map(this.#partitions.map((partition) => [partition, [] as Draft[]]));
    for (const text of texts) {
      const topic = `a.${this.#random.below(topics)}`;
      this.#messages.set(text, { tenant, topic, stored: false });
      const draft = Draft.of(topic, Buffer.from(text), Format.Text);
      draft.hash = topicHash(tenant, draft.topicBytes, 0, draft.topicEnd);
      shares.get(this.machine.store.partitionOf(tenant, topic)).push(draft);
    }
    for (const [partition, drafts] of shares) {
      if (drafts.length === 0) continue;
      const { outcomes } = await partition.publish({ tenant, drafts, atomic: false });
      for (const [index, { payloadBytes }] of drafts.entries()) {
        this.#messages.get(String(payloadBytes)).stored = outcomes[index] === Outcome.Stored;
      }
    }
  }

  /** Pulls once, and settles most of what came. Resolves with whether there may be more. */
  async #work(group: Model, index: number, limit: number, failureChance: number, isolation?: Isolation) {
    const partition = this.#partitions[index];
    const finished = new Set(group.finished);
    const pulled = await partition.pullGroup(group.spec, { limit, maxBytes: 2 ** 20, isolation });
    const jobs = pulled.messages.map((message, slot) => {
      const text = String(message.payload);
      const letter = pulled.redriven?.includes(slot) ? `${index}/${message.sequence}` : undefined;
      const key = letter ? `${text} ${letter}` : text;
      demand(!finished.has(key), () => `Group ${group.spec.id} was given what it had finished: ${key}`);
      this.#checkJob(group, letter ? originalOf(message) : message, letter);
      const fate = this.#random.chance(failureChance) ? this.#random.pick(['nack', 'nack', 'forget']) : 'ack';
      return { slot, text, key, fate };
    });
    for (const kind of ['ack', 'nack'] as const) {
      const chosen = jobs.filter(({ fate }) => fate === kind);
      if (chosen.length === 0) continue;
      for (const { text } of chosen) {
        if (kind === 'ack') group.acked.add(text);
        else group.gaveUp.set(text, (group.gaveUp.get(text) ?? 0) + 1);
      }
      const handles = { leases: chosen.map(() => pulled.lease), slots: chosen.map(({ slot }) => slot) };
      const verdict = kind === 'ack' ? { kind } : { kind, terminal: true };
      const { expired } = await partition.settleGroup(group.spec, { verdict, ...handles });
      for (const [at, { key }] of chosen.entries()) if (!expired.includes(at)) group.finished.add(key);
    }
    const [suspect] = pulled.suspectsDue;
    if (suspect && !isolation) await this.#work(group, index, 1, failureChance, suspect);
    return pulled.more || jobs.length > 0 || suspect !== undefined;
  }

  #checkJob(group: Model, { payload, tenant, topic, offset }: StoredMessage, letter: string | undefined) {
    const text = String(payload);
    const { spec, gaveUp, redriven, acked } = group;
    const known = this.#messages.get(text);
    known.offset ??= offset;
    demandEqual([tenant, topic, offset], [known.tenant, known.topic, known.offset], `The place of ${text}`);
    demand(
      spec.tenant === ALL_TENANTS || spec.tenant === tenant,
      () => `Group ${spec.id} got another tenant's ${text}`,
    );
    if (letter === undefined) {
      for (const [earlier, other] of this.#messages) {
        if (earlier === text) return;
        const isOwed = other.tenant === tenant && other.topic === topic && other.offset < offset;
        demand(!isOwed || acked.has(earlier) || gaveUp.has(earlier), () => `${text} came before ${earlier}`);
      }
      return;
    }
    redriven.set(text, new Set(redriven.get(text)).add(letter));
    demand(group.askedToRedrive, () => `Group ${spec.id} was redriven ${text} without asking`);
    const isOwn = redriven.get(text).size <= (gaveUp.get(text) ?? 0);
    demand(isOwn, () => `Group ${spec.id} was redriven ${text} more often than it gave up on it`);
    this.redriven++;
  }

  async #move({ name, spec }: Model) {
    const { machine } = this;
    const log = { error: (_, { error }) => machine.excuse(error, 'Moving dead letters') };
    const directory = { find: async () => ({ name, spec }) };
    const letters = new DeadLetters({ clock: machine.clock, store: machine.store, log, directory } as never);
    for (const { index } of this.#partitions) await letters.move({ name, spec } as never, index, { lettersInMs: 0 });
    await letters.close();
  }

  async #redrive(group: Model, topics?: string[]) {
    const { name, spec } = group;
    group.askedToRedrive = true;
    for (const tenant of spec.tenant === ALL_TENANTS ? TENANTS : [spec.tenant]) {
      const partition = this.machine.store.partitionOf(tenant, DEAD_LETTERS);
      let resume: Redrive['resume'];
      do resume = (await partition.redriveGroup(spec, { tenant, name, topics, resume })).resume;
      while (resume);
    }
  }

  /** With no fault in the way, one last redrive must bring back whatever the group has not acknowledged. */
  async #drain(group: Model) {
    const workAll = async () => {
      for (const { index } of this.#partitions) {
        for (let pulls = 0; await this.#work(group, index, 1000, 0); pulls++) {
          demand(pulls < 5000, () => 'The group never runs dry');
        }
      }
    };
    await this.#move(group);
    await workAll();
    await this.#redrive(group);
    await workAll();
    for (const [text, { tenant, stored }] of this.#messages) {
      const isOwed = stored && [ALL_TENANTS, tenant].includes(group.spec.tenant);
      demand(!isOwed || group.acked.has(text), () => `Group ${group.spec.id} has lost ${text}`);
    }
  }
}
