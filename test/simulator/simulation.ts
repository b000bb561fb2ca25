/**
 * One seed's history: rounds of overlapping calls and faults against the real store, each held against the model.
 *
 * The clock moves only between rounds, so the model knows the time of every call. Background work does not stop for
 * anything: it runs under the calls, the faults and the audits alike. The system's time of day is often wrong meanwhile,
 * which must show only once the store has had to believe it.
 */
import { MAX_SLEEP_MS } from '../../storage/api/clock.js';
import { PROBATION_MS } from '../../storage/api/steady-clock.js';
import type { Scene } from './client.js';
import { ControlClient } from './control-client.js';
import { ACK_WAIT_MS, BACKOFF_MS } from './group-worker.js';
import { Machine, type Sabotage } from './machine.js';
import { PartitionModel, type PlainBatch } from './model.js';
import { PartitionClient } from './partition-client.js';
import { Random } from './random.js';
import { Tenants } from './tenants.js';
import { demand } from './violation.js';
import { Workload } from './workload.js';

const DAY_MS = 86_400_000;

export interface SimulationOptions {
  /** Hears of every call, answer and fault. */
  trace?: (line: string) => void;
  sabotage?: Sabotage;
  /** False keeps the system's time right. */
  clockSteps?: boolean;
  /** False leaves out corrections, and messages with a time of their own. */
  revisions?: boolean;
  /** False leaves out the erasures whose overwrites are torn on purpose. */
  tears?: boolean;
}

/** Resolves with what the history held, or rejects with the first promise that the store broke. */
export async function simulate(seed: number, options: SimulationOptions = {}) {
  const simulation = new Simulation(seed, options);
  try {
    await simulation.run();
    return { ...simulation.scene.counters, ...simulation.scene.machine.counters };
  } finally {
    await simulation.scene.machine.dispose();
  }
}

class Simulation {
  readonly scene: Scene;
  readonly #tenants = new Tenants();
  readonly #workload: Workload;
  readonly #control: ControlClient;
  readonly #partitions: PartitionClient[];
  /** How often to do what only some histories do. */
  readonly #traits: { flood: number; work: number; clockSteps: boolean; tears: boolean };
  /** A stream of its own, so that a passing step leaves a seed's history as it would be without. */
  readonly #timeRandom: Random;
  readonly #tearRandom: Random;
  /** Whether the time has leapt ahead under the store's timers. */
  #leapt = false;

  constructor(
    seed: number,
    { trace = () => {}, sabotage, clockSteps = true, revisions = true, tears = true }: SimulationOptions,
  ) {
    const random = new Random(seed).fork();
    const machine = new Machine(random.fork(), this.#tenants, trace, sabotage);
    this.scene = { machine, random, trace, counters: { acknowledged: 0, erasures: 0 } };
    this.#workload = new Workload(
      random.fork(),
      machine,
      this.#tenants,
      revisions ? new Random(~seed).fork().fork() : undefined,
    );
    this.#traits = { flood: random.chance(0.02) ? 60 : 0, work: random.chance(0.3) ? 900 : 0, clockSteps, tears };
    this.#timeRandom = new Random(-seed).fork();
    this.#tearRandom = new Random(-seed).fork().fork();
    this.#control = new ControlClient(this.scene);
    this.#partitions = Array.from({ length: machine.settings.partitions as number }, (_, index) => {
      return new PartitionClient(
        this.scene,
        this.#workload,
        new PartitionModel(index, this.#tenants, machine.settings),
      );
    });
    machine.onOpen = () => {
      for (const partition of this.#partitions) partition.watch();
    };
  }

  async run() {
    const { machine, random } = this.scene;
    if (random.chance(0.1)) machine.threaten();
    await machine.start();
    await this.#recover();
    for (let rounds = random.chance(0.04) ? 50 : random.between(4, 10); rounds > 0; rounds--) {
      if (this.#traits.clockSteps) await this.#disturbTime();
      await this.#round();
      const interlude = random.weighted({ none: 80, audit: 12, remember: 4, policy: 3, erase: 2, restart: 2, rest: 1 });
      if (this.#traits.tears && this.#tearRandom.chance(0.15)) await this.#tearErasure();
      if (interlude === 'audit') await this.#audit();
      if (interlude === 'remember') machine.rememberCheckpoint();
      if (interlude === 'policy') await this.#changePolicy();
      if (interlude === 'erase') await this.#eraseNow();
      if (interlude === 'restart') await this.#restart();
      if (interlude === 'rest') await this.#rest();
    }
    if (this.#traits.tears) await this.#tearErasure();
    await (random.chance(0.2) ? this.#rest() : this.#eraseNow());
    await this.#restart();
    if (this.#traits.work > 0) await this.#drainGroups();
    await machine.close();
  }

  get #clients() {
    return [this.#control, ...this.#partitions];
  }

  get #models() {
    return this.#partitions.map(({ histories }) => histories.states[0]);
  }

  async #round() {
    const { machine, random, trace } = this.scene;
    const passMs = random.pick([0, 0, 0, 30, 300, 1200, 6000]);
    trace(`round at ${machine.clock.now() + passMs}`);
    machine.threaten();
    machine.clock.advance(passMs);
    this.#age();
    if (random.chance(0.15)) void random.pick(this.#clients).erase(random.pick([0, 5000]));
    // The histories multiply with each call that may go anywhere among the publishes, so a round has only one.
    const special = random.weighted({ none: 40, deletion: 40, configure: 14, copy: 5, tenant: 1 });
    const steps = random.between(2, 6);
    const specialStep = special === 'tenant' ? 0 : random.below(steps);
    for (let step = 0; step < steps; step++) {
      if (step === specialStep) this.#special(special);
      else this.#ordinary();
      // Lets a refusal that was immediate be heard before the next call is made.
      for (let hop = 0; hop < 8; hop++) await undefined;
      await machine.turns(random.pick([0, 0, 1, 2, 6]));
    }
    if (random.chance(0.04)) await machine.close();
    let failed = false;
    for (const client of this.#clients) failed = (await client.endRound()) || failed;
    await machine.turns(random.pick([0, 0, 10, 60]));
    const crashed = machine.disk.crashed || machine.closing;
    await this.#recover();
    if (failed || crashed) await this.#audit();
  }

  async #disturbTime() {
    const { machine, trace } = this.scene;
    const { clock, time } = machine;
    const random = this.#timeRandom;
    // No round or interlude takes the other half.
    const isOverdue = time.errorMs !== 0 && clock.monotonic() - time.wrongSinceMs > PROBATION_MS / 2;
    const kinds = { none: 150, passing: 26, right: 18, suspend: 2, ahead: 2, behind: 2 };
    const kind = isOverdue ? 'right' : random.weighted(kinds);
    if (kind === 'none') return;
    const sizeMs = random.pick([61_000, 3_600_000, 400 * DAY_MS]);
    trace(`time: ${kind}`);
    machine.counters.clockSteps++;
    time.setError(0);
    if (kind === 'passing') time.setError(random.pick([sizeMs, -sizeMs]));
    if (kind === 'suspend') clock.suspend(random.pick([5000, sizeMs]));
    if (kind === 'ahead') await this.#stepForGood(sizeMs);
    // What had expired must not be due again, since the model cannot know whether the store still has it.
    if (kind === 'behind') await this.#stepForGood(-random.pick([61_000, PROBATION_MS / 2]));
    this.#leapt ||= kind === 'suspend' || kind === 'ahead';
    this.#age();
  }

  async #stepForGood(stepMs: number) {
    const { machine } = this.scene;
    const { clock, time } = machine;
    // After an earlier step back, things expire as much later as the log is ahead.
    await machine.rest(Math.max(0, machine.latestMs - clock.now()));
    time.setError(stepMs);
    await machine.rest(PROBATION_MS - 1);
    this.#age();
    if (stepMs < 0) {
      // A record in each partition tells the model below which time no later one is stamped.
      await this.#review(this.#workload.tenant());
      await machine.idle();
      machine.latestMs = clock.now();
    }
    time.believe();
    clock.advance(1);
  }

  #ordinary() {
    const { random } = this.scene;
    const workload = this.#workload;
    const { flood, work } = this.#traits;
    const kind = random.weighted({ publish: 600, resend: 100, read: 180, control: 120, flood, work });
    if (kind === 'publish') this.#publish(workload.batch(this.#models));
    if (kind === 'flood') this.#publish(workload.batch(this.#models, random.between(300, 700)));
    if (kind === 'resend') this.#publish(workload.resend());
    if (kind === 'read') random.pick(this.#partitions).read();
    if (kind === 'work') random.pick(this.#partitions).work();
    if (kind === 'control') this.#control.change();
  }

  #special(kind: 'none' | 'deletion' | 'configure' | 'copy' | 'tenant') {
    const { random } = this.scene;
    const workload = this.#workload;
    const tenant = workload.tenant();
    if (kind === 'none') this.#ordinary();
    if (kind === 'copy') this.#publish(workload.copy(this.#models));
    if (kind === 'configure') {
      const name = workload.name(tenant);
      this.#partitions[workload.partitionOf(tenant, name)].configure(tenant, name, workload.settings());
    }
    if (kind === 'tenant') this.#tenants.replace(tenant);
    if (kind !== 'deletion' && kind !== 'tenant') return;
    const deletions = () => Array.from({ length: random.pick([1, 1, 2]) }, () => workload.deletion(this.#models));
    const intents = kind === 'tenant' ? [workload.intent(tenant, { kind })] : deletions();
    for (const partition of this.#partitions) void partition.apply(intents);
  }

  #publish(request: { partition: number; batch: PlainBatch } | undefined) {
    if (!request) return;
    const { partition, batch } = request;
    void this.#partitions[partition].publish(batch).then((answered) => answered && this.#workload.answered(request));
  }

  #age() {
    for (const client of this.#clients) client.age();
  }

  /** As the gateway does, it sends again the intents that a partition has not accepted. */
  async #recover() {
    await this.scene.machine.recover();
    this.#age();
    for (const partition of this.#partitions.filter(({ hasIntents }) => hasIntents)) {
      void partition.apply([]);
      await partition.endRound();
    }
  }

  async #audit(options?: { swept: boolean }) {
    const { machine, trace } = this.scene;
    trace('audit');
    for (const client of this.#clients) await machine.finish(client.audit(options), 'An audit');
  }

  async #restart() {
    await this.scene.machine.restart({ orderly: this.scene.random.chance(0.4) });
    await this.#recover();
    await this.#audit();
  }

  async #drainGroups() {
    const { machine } = this.scene;
    await machine.rest(ACK_WAIT_MS + BACKOFF_MS);
    this.#age();
    for (const partition of this.#partitions) await machine.finish(partition.drainGroup(), 'Draining a group');
  }

  async #changePolicy() {
    const { machine, random, trace } = this.scene;
    const workload = this.#workload;
    const tenant = workload.tenant();
    await machine.finish(Promise.all(machine.store.partitions.map((partition) => partition.expire())), 'Expiring');
    const settings = { ...workload.settings(), autoCreate: !random.chance(0.1) };
    const policy = { pattern: workload.selector(tenant), settings };
    trace(`policy of ${tenant}: ${JSON.stringify(policy)}`);
    this.#tenants.policies.set(tenant, policy);
    await this.#review(tenant);
  }

  async #review(tenant: number) {
    const intents = [this.#workload.intent(tenant, { kind: 'review', pattern: '**' })];
    for (const partition of this.#partitions) void partition.apply(intents);
    for (const partition of this.#partitions) await partition.endRound();
  }

  /** A round's faults seldom land in the short time of an overwrite, so this aims one at it. */
  async #tearErasure() {
    const { machine } = this.scene;
    const { tornOverwrites } = machine.counters;
    machine.threatenOverwrite(this.#tearRandom);
    let ended = false;
    void Promise.all(this.#clients.map((client) => client.erase(0))).then(() => {
      ended = true;
    });
    await machine.rest(machine.settings.eraseWithinMs, () => ended || machine.disk.crashed);
    await this.#recover();
    if (machine.counters.tornOverwrites > tornOverwrites) await this.#audit();
  }

  /** With no fault in the way, an erasure must succeed, and counts are then exact. */
  async #eraseNow() {
    const { machine } = this.scene;
    let erased: boolean[] | undefined;
    void Promise.all(this.#clients.map((client) => client.erase(0))).then((results) => {
      erased = results;
    });
    await machine.rest(machine.settings.eraseWithinMs, () => erased !== undefined);
    machine.check();
    demand(erased?.every(Boolean), () => 'An erasure did not finish');
    this.#age();
    await this.#audit({ swept: true });
  }

  /** Left alone for its deadline, the store must erase what is dead and compact its keys, unasked. */
  async #rest() {
    const { machine, trace } = this.scene;
    trace('rest');
    const checks = [
      ...this.#clients.map((client) => client.condemn()),
      ...this.#partitions.map((one) => one.condemnKeys()),
    ];
    await machine.rest(machine.settings.eraseWithinMs + (this.#leapt ? MAX_SLEEP_MS : 0));
    this.#leapt = false;
    for (const check of checks) check();
    this.#age();
    await this.#audit({ swept: true });
  }
}
