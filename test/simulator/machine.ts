/** The real store on a fake disk and clock: its settings, its faults, its crashes and its restarts. */
import { Scheduler } from '../../gateway/scheduling/scheduler.js';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { nextTurn } from '../../storage/api/clock.js';
import type { Report } from '../../storage/api/failures.js';
import type { Rules } from '../../storage/api/rules.js';
import type { StoreSettings } from '../../storage/api/settings.js';
import { LocalStore } from '../../storage/store/local-store.js';
import { FakeClock } from './fake-clock.js';
import { type DiskOperation, FakeDisk, type Fault, type Restart } from './fake-disk.js';
import type { NativeFiles } from './native-folder.js';
import type { Random } from './random.js';
import { SystemTime } from './system-time.js';
import { demand, Violation } from './violation.js';

/** Breaks one of the disk's promises, to show that the simulator notices. */
export type Sabotage = (operation: DiskOperation) => Fault | undefined;

/** Small, because the store fills a share of it as its reserve at each start. */
const ROOMY_BYTES = 2 ** 20;
/** Far more than any call needs. Turns, unlike seconds, are the same on every machine. */
const HUNG_TURNS = 200_000;
const IDLE_TURNS = 10;
const RECOVERY_TICK_MS = 500;
const SEALED_SEGMENT = /\d-\d+\.log$/;
const INJECTED = /EIO|ENOSPC|ECRASHED/;

function randomSettings(random: Random): StoreSettings {
  return {
    partitions: random.chance(0.15) ? 2 : 1,
    segmentBytes: random.pick([1024, 1024, 2048, 4096, 65_536]),
    cacheBytes: random.pick([1024, 2048, 4096, 65_536]),
    checkpointRecords: random.pick([8, 24, 64, 4096]),
    keysInMemory: 2 ** 17,
    dedupeWindowMs: random.pick([3000, 60_000]),
    eraseWithinMs: random.pick([8000, 60_000]),
    keyDeleteRetentionMs: random.pick([2000, 20_000]),
    compactionBytesPerSecond: random.pick([4096, 2 ** 30, 2 ** 30]),
    compactionWindow: random.chance(0.1) ? { startMinute: 600, endMinute: 660 } : undefined,
  };
}

export class Machine {
  /** The time that the store must act on. */
  readonly clock = new FakeClock();
  readonly time = new SystemTime(this.clock);
  readonly settings: StoreSettings;
  readonly counters = { crashes: 0, diskErrors: 0, clockSteps: 0, tornOverwrites: 0 };
  disk: FakeDisk;
  store!: LocalStore;
  /** Whether a fault has struck since the store was last seen well. Only then may a call fail. */
  troubled = false;
  /** From the start of a close until the next store is open. */
  closing = false;
  /** The time from which a believed step has last gone back. */
  latestMs = 0;
  /** Hears of each store that has opened. */
  onOpen = () => {};
  readonly #random: Random;
  readonly #rules: Rules;
  readonly #trace: (line: string) => void;
  readonly #sabotage: Sabotage | undefined;
  #fault: Sabotage | undefined;
  #oldCheckpoint: NativeFiles | undefined;
  /** A checkpoint that was rolled back, or saved partway through a rebuild, may be too old to use. */
  #mayRebuild = false;
  #violation: Violation | undefined;

  constructor(random: Random, rules: Rules, trace: (line: string) => void, sabotage?: Sabotage) {
    this.#random = random;
    this.#rules = rules;
    this.#trace = trace;
    this.#sabotage = sabotage;
    this.settings = randomSettings(random);
    const shape = { sectorBytes: random.pick([64, 512, 4096]), maxDelayTurns: random.pick([0, 1, 4]) };
    this.disk = new FakeDisk({ seed: random.below(2 ** 32), capacityBytes: ROOMY_BYTES, ...shape });
    trace(`settings ${JSON.stringify({ ...this.settings, ...shape })}`);
  }

  /** Arranges what will go wrong until the next `calm`. */
  threaten() {
    const random = this.#random;
    const kind = random.weighted({ none: 12, crash: 5, error: 2, errors: 1, both: 1, full: 1, short: 1 });
    let untilStrike = random.below(random.pick([4, 12, 40]));
    let untilCrash = kind === 'both' ? untilStrike + random.between(1, 6) : kind === 'crash' ? untilStrike : -1;
    const code = random.pick(['EIO', 'ENOSPC'] as const);
    if (kind === 'full') this.disk.capacityBytes = this.disk.usedBytes + random.below(1500);
    this.troubled ||= kind === 'full';
    if (kind !== 'none') this.#trace(`threat: ${kind}`);
    this.#fault = ({ kind: operation }) => {
      // Reads outnumber all else, and a crash before one is the same as a crash before the next write.
      const isRead = operation === 'read' || operation === 'open' || operation === 'list';
      if (kind === 'short') return random.chance(0.5) ? 'short' : undefined;
      if (!isRead && untilCrash-- === 0) return 'crash';
      if (kind === 'none' || kind === 'crash' || kind === 'full' || (isRead && random.chance(0.7))) return undefined;
      const strikes = untilStrike-- === 0 || (kind === 'errors' && random.chance(0.2));
      return strikes ? (isRead ? 'EIO' : code) : undefined;
    };
  }

  /** Arranges for an overwrite of a sealed segment to be cut short: between its writes, inside one, or at its sync. */
  threatenOverwrite(random: Random) {
    const fault = random.pick(['crash', 'crash', 'crash', 'EIO', 'ENOSPC'] as const);
    let writes = random.chance(0.5) ? random.between(1, 12) : Infinity;
    let struck = false;
    this.#trace(`threat: ${fault} in an overwrite`);
    this.#fault = ({ kind, path }) => {
      if (struck || !SEALED_SEGMENT.test(path) || (kind !== 'write' && kind !== 'sync')) return undefined;
      if (kind === 'write' && writes-- > 0) return random.chance(0.5) ? 'short' : undefined;
      struck = true;
      this.counters.tornOverwrites++;
      return fault;
    };
  }

  calm() {
    this.#fault = undefined;
    this.disk.capacityBytes = ROOMY_BYTES;
  }

  async turns(count: number) {
    for (let turn = 0; turn < count; turn++) await nextTurn();
  }

  /** Waits with the clock held still: no call that this is used for may depend on a timer. */
  async finish<T>(work: Promise<T>, what: string) {
    let done = false;
    const end = () => {
      done = true;
    };
    work.then(end, end);
    for (let turn = 0; !done; turn++) {
      demand(turn < HUNG_TURNS, () => `${what} never finished`);
      await nextTurn();
    }
    this.check();
    return work;
  }

  /** Waits until the store does nothing more without the clock. */
  async idle() {
    for (let quiet = 0, turn = 0, seen = -1; quiet < IDLE_TURNS; turn++) {
      demand(turn < HUNG_TURNS, () => 'The background work never rests');
      quiet = this.disk.pending === 0 && this.disk.counters.operations === seen ? quiet + 1 : 0;
      seen = this.disk.counters.operations;
      await nextTurn();
    }
  }

  /** Lets time pass from one timer to the next, as it does for an idle server. */
  async rest(ms: number, until = () => false) {
    await this.idle();
    for (const endMs = this.clock.now() + ms; this.clock.now() < endMs && !until(); await this.idle()) {
      this.clock.advance(Math.min(endMs - this.clock.now(), this.clock.msToNextTimer));
    }
  }

  /** Throws what the store has reported that no injected fault explains. */
  check() {
    if (this.#violation) throw this.#violation;
  }

  /** A call may fail only after a fault, and only with a code that invites another try. */
  excuse(error: unknown, what: string) {
    const retryable = error instanceof TopicmuxError && ['unavailable', 'storage_full'].includes(error.code);
    if (retryable && (this.troubled || this.closing)) return;
    if (error instanceof Violation) this.#violation ??= error;
    this.#violation ??= new Violation(`${what} failed: ${error}`, { cause: error });
  }

  /** Notes something found in a callback, where throwing would only disturb the store. */
  guard(check: () => void) {
    try {
      check();
    } catch (error) {
      this.#violation ??= error as Violation;
    }
  }

  rememberCheckpoint() {
    this.#oldCheckpoint = this.disk.snapshotNative();
  }

  /** Starts a process, and again for as long as faults end it. */
  async start() {
    for (;;) {
      const { disk, settings } = this;
      disk.fault = (operation) => this.#strike(operation);
      const report: Report = (...entry) => (disk.crashed ? undefined : this.#report(...entry));
      const clock = this.time.start(report);
      const opening = LocalStore.open({
        folder: '/data',
        settings,
        disk,
        clock,
        rules: () => this.#rules,
        report,
        scheduler: new Scheduler(clock),
      });
      try {
        this.store = await this.finish(opening, 'Opening');
        this.closing = false;
        return this.onOpen();
      } catch (error) {
        if (!this.troubled || !INJECTED.test(`${error} ${(error as Error).cause}`)) throw error;
      }
      this.calm();
      this.#replaceDisk();
    }
  }

  async restart({ orderly }: { orderly: boolean }) {
    this.#trace(orderly ? 'close' : 'crash');
    if (!orderly) this.disk.crash();
    await this.close();
    this.calm();
    this.#replaceDisk();
    if (this.#random.chance(0.3)) this.threaten();
    await this.start();
    this.calm();
  }

  /** Brings the store back to health: by itself if it can, and by a restart after a crash or a failed sync. */
  async recover() {
    this.calm();
    for (let tick = 0; this.troubled || this.closing; tick++) {
      demand(tick < 20, () => 'The store did not recover after the faults had stopped');
      // A failure may still be on its way up.
      await this.idle();
      const health = this.disk.crashed || this.closing ? 'dead' : await this.finish(this.#health(), 'Asking for stats');
      if (health === 'dead') await this.restart({ orderly: !this.disk.crashed && this.#random.chance(0.5) });
      else if (health === 'ailing') this.clock.advance(RECOVERY_TICK_MS);
      else this.troubled = false;
    }
  }

  async close() {
    this.closing = true;
    await this.finish(this.store.close(), 'Closing');
    await this.idle();
    demand(this.disk.openFiles === 0, () => `The closed store has ${this.disk.openFiles} files open`);
    demand(this.clock.msToNextTimer === Infinity, () => 'The closed store has left a timer');
  }

  async dispose() {
    this.closing = true;
    this.disk.crash();
    await Promise.race([this.store?.close(), this.turns(IDLE_TURNS)]).catch(() => {});
    await this.idle().finally(() => this.disk.dispose());
  }

  async #health() {
    try {
      await this.store.control.write([]);
      const stats = await Promise.all(this.store.partitions.map((partition) => partition.stats()));
      if (stats.some(({ refusing }) => refusing === 'unavailable')) return 'dead';
      return stats.some(({ refusing }) => refusing) ? 'ailing' : 'well';
    } catch (error) {
      return String(error).includes('failed a sync') ? 'dead' : 'ailing';
    }
  }

  #replaceDisk() {
    const random = this.#random;
    const fate = random.weighted({ keep: 6, discard: 2, older: this.#oldCheckpoint ? 2 : 0 });
    const restart: Restart = {
      keep: random.pick([0, 0.5, 0.9, 1]),
      checkpoint: fate === 'older' ? this.#oldCheckpoint : fate,
    };
    this.#mayRebuild ||= fate !== 'keep';
    this.#trace(`restart: ${restart.keep} of what was unsynced survives; checkpoint: ${fate}`);
    this.counters.crashes++;
    this.disk = this.disk.restart(restart);
  }

  #strike(operation: DiskOperation) {
    const fault = this.#fault?.(operation);
    if (!fault || fault === 'short') return fault ?? this.#sabotage?.(operation);
    this.#trace(`${fault} at ${operation.kind} ${withoutTags(operation.path)}`);
    this.troubled = true;
    if (fault !== 'crash') this.counters.diskErrors++;
    return fault;
  }

  #report(...[level, message, fields]: Parameters<Report>) {
    const line = `${message} ${withoutTags(JSON.stringify(fields ?? {}))}`;
    this.#trace(`${level}: ${line}`);
    if (level === 'info' || INJECTED.test(line) || /^Trimmed|^The disk is full|system clock/.test(message)) return;
    if (this.clock.now() < this.latestMs && message.startsWith('The log is stamped ahead')) return;
    if (this.#mayRebuild && message.startsWith('Rebuilding')) return;
    if (this.troubled && /disk is full|recovering from|partition is closed/.test(line)) return;
    this.#violation ??= new Violation(`The store reported: ${line}`);
  }
}

/** A run's name ends in a random tag, which is the only thing that differs between two runs of a seed. */
function withoutTags(text: string) {
  return text.replace(/-[0-9a-f]+\.(run|heads)/g, '.$1');
}
