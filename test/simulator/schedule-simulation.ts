/**
 * One seed's history of scheduled messages: they are scheduled, replaced, cancelled and deleted while others fall due,
 * under the same faults, crashes and wrong clocks as `simulation.ts`.
 *
 * A message is either live or gone. A live one is listed or is in its topic exactly once, and a gone one is nowhere.
 */
import { covers, formatGeneration } from '../../sdk/protocol/names.js';
import { MAX_SLEEP_MS } from '../../storage/api/clock.js';
import { Draft, type DraftOptions, Format } from '../../storage/api/message.js';
import { type DeletionTarget, Outcome } from '../../storage/api/partition.js';
import { PROBATION_MS } from '../../storage/api/steady-clock.js';
import { topicHash } from '../../storage/api/topic-hash.js';
import { Machine } from './machine.js';
import { Random } from './random.js';
import { Tenants } from './tenants.js';
import { demand } from './violation.js';

const TOPICS = ['a.one', 'a.two', 'b.é'];
const BOUNDS = { limit: 10_000, maxBytes: 2 ** 24 };

interface Planned {
  marker: string;
  tenant: number;
  topic: string;
  options: DraftOptions & { deliverAt: number };
  /** `unknown` lasts from a call that may or may not have ended it until the next audit. */
  fate: 'live' | 'gone' | 'unknown';
  appended: boolean;
}

export async function simulateSchedule(seed: number, trace: (line: string) => void = () => {}) {
  const simulation = new ScheduleSimulation(seed, trace);
  try {
    await simulation.run();
    return { ...simulation.counters, ...simulation.machine.counters };
  } finally {
    await simulation.machine.dispose();
  }
}

class ScheduleSimulation {
  readonly machine: Machine;
  readonly counters = { appended: 0, replaced: 0, cancelled: 0, deleted: 0, erasures: 0 };
  readonly #random: Random;
  readonly #trace: (line: string) => void;
  readonly #tenants = new Tenants();
  readonly #planned: Planned[] = [];
  #lastIntent = 0;

  constructor(seed: number, trace: (line: string) => void) {
    this.#random = new Random(seed).fork();
    this.#trace = trace;
    this.machine = new Machine(this.#random.fork(), this.#tenants, trace);
  }

  async run() {
    const { machine } = this;
    const random = this.#random;
    await machine.start();
    for (let rounds = random.between(10, 30); rounds > 0; rounds--) {
      if (random.chance(0.15)) await this.#disturbTime();
      machine.threaten();
      machine.clock.advance(random.pick([0, 0, 1, 99, 400, 1500]));
      await machine.turns(random.pick([0, 1, 3, 8]));
      const kind = random.weighted({ schedule: 12, cancel: 3, deletion: 3, none: 2 });
      if (kind === 'schedule') await this.#schedule();
      if (kind === 'cancel') await this.#cancel();
      if (kind === 'deletion') await this.#delete();
      await machine.turns(random.pick([0, 0, 10, 60]));
      await machine.recover();
      if (random.chance(0.1)) await this.#restart();
      if (random.chance(0.5) || this.#planned.some(({ fate }) => fate === 'unknown')) await this.#audit();
      if (random.chance(0.06)) await this.#erase();
    }
    await this.#erase();
    await this.#restart();
    const dueBy = machine.clock.now() + 5000;
    await machine.rest(5000 + MAX_SLEEP_MS);
    await this.#audit();
    const late = this.#live().find(({ appended, options }) => !appended && options.deliverAt <= dueBy);
    demand(!late, () => `${late?.marker} is due, but was never appended`);
    await machine.close();
  }

  #live() {
    return this.#planned.filter(({ fate }) => fate !== 'gone');
  }

  /** The live messages with its id that have not been seen in their topic. */
  #withId({ tenant, topic, options }: Planned) {
    const isSame = (other: Planned) => other.options.id === options.id && other.options.publisher === options.publisher;
    return this.#live().filter(
      (other) => other.tenant === tenant && other.topic === topic && !other.appended && isSame(other),
    );
  }

  #isDue({ options }: Planned) {
    return options.deliverAt <= this.machine.clock.now();
  }

  /** Resolves with undefined if the call failed, and so may or may not have taken effect. */
  async #call<T>(what: string, work: Promise<T>) {
    this.#trace(`${what} at ${this.machine.clock.now()}`);
    const failed = (error: unknown) => void this.machine.excuse(error, what);
    return this.machine.finish(
      work.then((answer) => ({ answer }), failed),
      what,
    );
  }

  async #schedule() {
    const { machine } = this;
    const random = this.#random;
    const tenant = random.pick(this.#tenants.live);
    const topic = random.pick(TOPICS);
    const batch = Array.from({ length: random.pick([1, 1, 2, 5, 40]) }, (_, index): Planned => {
      const deliverAt = machine.clock.now() + random.pick([-50, 0, 1, 100, 100, 500, 2000, 5000, 90_000, 3_000_000]);
      const id = index < 2 ? `id-${index}` : `id-${this.#planned.length}-${index}`;
      const fields = { key: random.pick(['k0', 'k1', undefined]), publisher: random.pick(['p0', 'p1', undefined]) };
      const options = { ...fields, id, deliverAt, dedupe: false };
      return { marker: `<s${this.#planned.length + index}>`, tenant, topic, options, fate: 'unknown', appended: false };
    });
    const drafts = batch.map(({ marker, options }) => {
      const draft = Draft.of(topic, Buffer.from(marker + '.'.repeat(random.pick([0, 200]))), Format.Text, options);
      draft.hash = topicHash(tenant, draft.topicBytes, 0, draft.topicEnd);
      return draft;
    });
    const sent = machine.store.partitionOf(tenant, topic).publish({ tenant, drafts, atomic: random.chance(0.5) });
    const result = await this.#call(`schedule ${JSON.stringify(batch)}`, sent);
    demand(!result || result.answer.outcomes.every((one) => one === Outcome.Scheduled), () => 'A draft was refused');
    for (const planned of batch) {
      for (const old of this.#withId(planned)) {
        old.fate = result && !this.#isDue(old) ? 'gone' : 'unknown';
        if (old.fate === 'gone') this.counters.replaced++;
      }
      if (result) planned.fate = 'live';
      this.#planned.push(planned);
    }
  }

  async #cancel() {
    const candidates = this.#live().filter(({ appended }) => !appended);
    if (candidates.length === 0) return;
    const planned = this.#random.pick(candidates);
    const { tenant, topic, marker, options } = planned;
    const request = { tenant, topic, id: options.id as string, publisher: options.publisher };
    const sent = this.machine.store.partitionOf(tenant, topic).cancelScheduled(request);
    const result = await this.#call(`cancel ${marker}`, sent);
    if (result && !result.answer) demand(this.#isDue(planned), () => `${marker} waits, but could not be cancelled`);
    else planned.fate = result ? 'gone' : 'unknown';
    if (result?.answer) this.counters.cancelled++;
  }

  async #delete() {
    const { machine } = this;
    const random = this.#random;
    const tenant = random.pick(this.#tenants.live);
    const topic = random.pick(TOPICS);
    const kind = random.weighted({ topic: 4, pattern: 2, key: 3, publisher: 3, tenant: 1 });
    const pattern = kind === 'topic' ? topic : kind === 'tenant' ? '**' : random.pick([topic, 'a.*', '*.one', '**']);
    const text = `${kind[0]}${random.below(2)}`;
    let target: DeletionTarget = { kind: 'pattern', pattern, guardUntilMs: 0 };
    if (kind === 'key' || kind === 'publisher') {
      target = { kind, topics: [pattern], hash: machine.store.keyedHash(tenant, text) };
    } else if (kind === 'tenant') {
      target = { kind };
      this.#tenants.replace(tenant);
    } else if (kind === 'topic') {
      const described = machine.store.partitionOf(tenant, topic).describe(tenant, topic);
      const state = (await this.#call(`describe ${topic}`, described))?.answer;
      if (!state) return;
      const generation = formatGeneration(state.partition, state.topicId);
      target = { kind, topic, topicId: state.topicId, generation, guardUntilMs: 0 };
    }
    const intents = [{ id: ++this.#lastIntent, tenant, target }];
    // As the gateway does, it sends the intent again until every partition has accepted it.
    const apply = () => Promise.all(machine.store.partitions.map((partition) => partition.apply(intents)));
    while (!(await this.#call(`delete ${JSON.stringify(intents)} ${text}`, apply()))) await machine.recover();
    for (const planned of this.#live()) {
      if (planned.tenant !== tenant || !covers(pattern, planned.topic)) continue;
      if ((kind === 'key' || kind === 'publisher') && planned.options[kind] !== text) continue;
      planned.fate = 'gone';
      if (!this.#isDue(planned)) this.counters.deleted++;
    }
  }

  /** A passing step must change nothing. One that lasts is believed, forwards or backwards. */
  async #disturbTime() {
    const { machine } = this;
    const { clock, time } = machine;
    const kind = this.#random.weighted({ passing: 5, suspend: 1, ahead: 1, behind: 1 });
    const sizeMs = this.#random.pick([61_000, 3_600_000]);
    this.#trace(`time: ${kind} by ${sizeMs}`);
    machine.counters.clockSteps++;
    if (kind === 'suspend') return clock.suspend(sizeMs);
    time.setError(kind === 'behind' || (kind === 'passing' && this.#random.chance(0.5)) ? -sizeMs : sizeMs);
    await machine.rest(kind === 'passing' ? MAX_SLEEP_MS + 1 : PROBATION_MS - 1);
    await this.#audit();
    if (kind === 'passing') return time.setError(0);
    machine.latestMs = Math.max(machine.latestMs, clock.now() + 1);
    time.believe();
    clock.advance(1);
    // A gateway looks at its clock every few seconds, so it has believed this step before the next one comes.
    time.setError(0);
  }

  async #restart() {
    await this.machine.restart({ orderly: this.#random.chance(0.3) });
    await this.machine.recover();
  }

  /** An erasure with a fault aimed at its overwrites. */
  async #tearErasure() {
    const { machine } = this;
    machine.threatenOverwrite(this.#random);
    let ended = false;
    void Promise.allSettled(machine.store.partitions.map((partition) => partition.erase(0))).then(() => {
      ended = true;
    });
    await machine.rest(machine.settings.eraseWithinMs, () => ended || machine.disk.crashed);
    await machine.recover();
  }

  async #erase() {
    const { machine } = this;
    await this.#tearErasure();
    await this.#audit();
    let isErased = false;
    void Promise.all(machine.store.partitions.map((partition) => partition.erase(0))).then(() => {
      isErased = true;
    });
    await machine.rest(machine.settings.eraseWithinMs, () => isErased);
    demand(isErased, () => 'An erasure did not finish');
    this.counters.erasures++;
    const gone = new Set(this.#planned.filter(({ fate }) => fate === 'gone').map(({ marker }) => marker));
    for (const [path, bytes] of machine.disk.possibleContents()) {
      const left = bytes
        .toString('latin1')
        .match(/<s\d+>/g)
        ?.find((marker) => gone.has(marker));
      demand(!left, () => `${left} should have been erased, but is in ${path}`);
    }
    for (const tenant of this.#tenants.everIds) await machine.finish(this.#auditUsage(tenant), 'An audit');
  }

  async #auditUsage(tenant: number) {
    await this.machine.idle();
    for (const partition of this.machine.store.partitions) {
      let bytes = 0;
      for (const topic of await partition.listTopics(tenant, { prefix: '', limit: 10 })) bytes += topic.bytes;
      for (const { message } of (await partition.listScheduled({ tenant, ...BOUNDS })).scheduled) {
        bytes += message ? message.payloadEnd - message.topicEnd : 0;
      }
      const { storedBytes } = await partition.usage(tenant);
      demand(storedBytes === bytes, () => `Tenant ${tenant} stores ${bytes} bytes, but ${storedBytes} are counted`);
    }
  }

  async #audit() {
    const { machine } = this;
    await machine.idle();
    const { listed, appended } = await machine.finish(this.#observe(), 'An audit');
    for (const planned of this.#planned) {
      const { marker } = planned;
      const copies = appended.filter((one) => one === marker).length;
      const places = copies + listed.filter((one) => one === marker).length;
      if (planned.fate === 'unknown') planned.fate = places > 0 ? 'live' : 'gone';
      if (planned.fate === 'gone') {
        demand(places === 0, () => `${marker} was cancelled, replaced or deleted, but is still there`);
        continue;
      }
      demand(places === 1, () => (places === 0 ? `${marker} is lost` : `${marker} is there ${places} times`));
      demand(copies === 1 || !planned.appended, () => `${marker} was appended, but waits again`);
      if (copies === 0 || planned.appended) continue;
      demand(this.#isDue(planned), () => `${marker} was appended early`);
      planned.appended = true;
      this.counters.appended++;
    }
    for (const planned of this.#live()) {
      demand(this.#withId(planned).length <= 1, () => `${planned.marker} shares its id with another that waits`);
    }
  }

  async #observe() {
    const listed: string[] = [];
    const appended: string[] = [];
    const markerOf = (message?: { payload: Buffer }) => String(message?.payload).replace(/\.+$/, '');
    for (const tenant of this.#tenants.everIds) {
      for (const partition of this.machine.store.partitions) {
        const { scheduled } = await partition.listScheduled({ tenant, ...BOUNDS });
        listed.push(...scheduled.map(({ message }) => markerOf(message)));
        for (let after = 0, atEnd = false; !atEnd; ) {
          const slice = await partition.readMany({ tenant, topics: ['**'], after, ...BOUNDS });
          appended.push(...slice.messages.map(markerOf));
          ({ position: after, atEnd } = slice);
        }
      }
    }
    return { listed, appended };
  }
}
