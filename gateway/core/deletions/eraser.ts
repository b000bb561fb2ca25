/**
 * The loop that takes receipts from `tombstoned` to `erased`. When any receipt is due, one pass erases them all.
 *
 * Invariant: a receipt says `erased` only after each of its partitions has finished an `erase` that began after its
 * intent was applied. After a crash, a pass starts again from the `ERASURES` facts.
 */
import { addAbortListener } from 'node:events';
import { type Clock, Deadline, MAX_SLEEP_MS, nextTurn, sleep } from '../../../storage/api/clock.js';
import type { FactChange } from '../../../storage/api/control.js';
import { erasureStartsAt } from '../../../storage/api/erasure-timing.js';
import type { Coverage, Partition } from '../../../storage/api/partition.js';
import type { Services } from '../api/services.js';
import {
  COUNTERS,
  ERASURES,
  type ErasureFact,
  INTENTS,
  NO_TENANT,
  numberKey,
  OPERATOR_RECEIPTS,
  RECEIPTS,
  TENANT_SPACES,
} from '../control/facts.js';
import { RETRY_MS } from './intents.js';
import type { Receipts } from './receipts.js';

const MAX_BACKOFF_MS = 10 * 60_000;
/** A pass starts early enough to have this long for each receipt, which is several times what one takes. */
const RESERVED_MS_PER_RECEIPT = 2;
/** A token's `erase=now` waits this many times the last pass's duration, so tokens cannot keep passes running. */
const TOKEN_WAIT_FACTOR = 4;
/** Stands for the control partition among the numbers of the others. */
const CONTROL = -1;

type Parts = Pick<Services, 'config' | 'clock' | 'log' | 'store' | 'scheduler'> & { receipts: Receipts };
type Erasure = ErasureFact & { number: number };

/** A summary of the erasures that wait, up to the event number `through`. */
class Plan {
  readonly start: Deadline;
  deadlineMs = Number.POSITIVE_INFINITY;
  progress = 0;
  readonly partitions = new Set<number>();
  readonly finished = new Set<number>();
  #receipts = 0;
  #firstEraseByMs = Number.POSITIVE_INFINITY;

  constructor(
    clock: Clock,
    public through: number,
  ) {
    this.start = new Deadline(clock);
  }

  /** Adds an erasure that no pass has begun. `startAtMs` is when it would start if it were the only one. */
  addUnbegun(startAtMs: number, eraseByMs: number): void {
    this.#firstEraseByMs = Math.min(this.#firstEraseByMs, eraseByMs);
    const latestMs = this.#firstEraseByMs - ++this.#receipts * RESERVED_MS_PER_RECEIPT;
    this.start.bringForward(Math.min(startAtMs, latestMs));
  }
}

export class Eraser {
  readonly #parts: Parts;
  readonly #stop = new AbortController();
  #wake = new AbortController();
  #plan: Plan;
  #running: Promise<void> | undefined;
  /** When to take up the erasures that a pass began and did not finish, by the monotonic clock. */
  #resumeAtMs = 0;
  #backoffMs = RETRY_MS;
  /** The soonest that a token's `erase=now` may start a pass, by the monotonic clock. */
  #tokenPassAtMs = 0;
  /** The last receipt announced as `erasing`, so that a pass that is tried again does not repeat it. */
  #announcedThrough = 0;
  /** The erasures that were told to start now after their deletion, and that the plan may already hold. */
  readonly #hurried = new Set<number>();

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#plan = new Plan(parts.clock, 0);
  }

  start(): void {
    const unwatch = INTENTS.watch(this.#parts.store.control, ({ value }) => {
      if (value === undefined) this.#wake.abort();
    });
    this.#running = this.#run().finally(unwatch);
  }

  /** How far the pass under way has got. It stays below 1, which means erased. */
  async progress(): Promise<number> {
    const plan = this.#plan;
    const { partitions } = this.#parts.store;
    const shareOf = async (index: number): Promise<number> =>
      plan.finished.has(index) ? 1 : ((await partitions[index].stats()).progress ?? 0);
    const shares = await Promise.all([...plan.partitions].map(shareOf));
    const mean = shares.reduce((sum, share) => sum + share, 0) / (shares.length || 1);
    plan.progress = Math.max(plan.progress, Math.min(0.99, Math.floor(mean * 100) / 100));
    return plan.progress;
  }

  /**
   * Makes a waiting erasure as if its deletion had said `erase=now`, and resolves when that is durable. `auditEntry` is
   * called only if that changes something.
   */
  async hurry(number: number, byToken: boolean, auditEntry: () => FactChange[]): Promise<void> {
    const { control } = this.#parts.store;
    const erasure = ERASURES.get(control, NO_TENANT, numberKey(number));
    if (!erasure || (erasure.now && (byToken || !erasure.byToken))) return control.write([]);
    await control.write([
      ERASURES.set(NO_TENANT, numberKey(number), { ...erasure, now: true, byToken }),
      ...auditEntry(),
    ]);
    this.#hurried.add(number);
    this.#wake.abort();
  }

  /** Does not wait for a compaction to finish: closing the store ends that, and the next start resumes it. */
  async close(): Promise<void> {
    this.#stop.abort();
    this.#wake.abort();
    await this.#running;
  }

  async #run(): Promise<void> {
    const { clock, log, scheduler } = this.#parts;
    while (!this.#stop.signal.aborted) {
      this.#wake = new AbortController();
      try {
        await this.#extendPlan();
        this.#planHurried();
        const waitMs = this.#plan.start.leftMs;
        scheduler.erasing = waitMs <= 0;
        if (waitMs <= 0) await this.#pass(this.#plan);
        else if (Number.isFinite(waitMs)) await sleep(clock, Math.min(waitMs, MAX_SLEEP_MS), this.#wake.signal);
        else await new Promise((resolve) => addAbortListener(this.#wake.signal, resolve));
      } catch (error) {
        scheduler.erasing = false;
        if (this.#stop.signal.aborted) return;
        log.error('Erasure failed; trying again', { error });
        await sleep(clock, this.#backOff(), this.#stop.signal);
      }
    }
    scheduler.erasing = false;
  }

  /** Adds new erasures to the plan, up to the oldest intent that some partition has yet to apply. */
  async #extendPlan(): Promise<void> {
    const { clock, config, store } = this.#parts;
    const plan = this.#plan;
    const [oldest] = INTENTS.list(store.control, NO_TENANT, { limit: 1 });
    const [newest] = ERASURES.list(store.control, NO_TENANT, { before: oldest?.key, descending: true, limit: 1 });
    if (!newest || Number(newest.key) <= plan.through) return;
    const begun = COUNTERS.get(store.control, NO_TENANT, 'erasing') ?? 0;
    for await (const erasures of this.#erasures(plan.through, Number(newest.key))) {
      const nowMs = clock.now();
      for (const { number, now, byToken, partitions, ...times } of erasures) {
        // If the clock was ahead when the erasure was requested, its deadline counts from now.
        const requestedAt = Math.min(times.requestedAt, nowMs);
        const eraseBy = requestedAt + times.eraseBy - times.requestedAt;
        const usualMs = erasureStartsAt(config.store.compactionWindow, requestedAt, eraseBy);
        const startAtMs = now ? Math.min(usualMs, this.#soonestMs(byToken)) : usualMs;
        plan.deadlineMs = Math.min(plan.deadlineMs, eraseBy);
        if (number > begun) plan.addUnbegun(startAtMs, eraseBy);
        else plan.start.bringForward(this.#timeOf(this.#resumeAtMs));
        for (const index of partitions) plan.partitions.add(index);
      }
    }
    plan.through = Number(newest.key);
  }

  /** An erasure that the plan has yet to reach needs nothing here, since its fact now says when to start. */
  #planHurried(): void {
    const { control } = this.#parts.store;
    for (const number of this.#hurried) {
      const erasure = ERASURES.get(control, NO_TENANT, numberKey(number));
      const begun = number <= (COUNTERS.get(control, NO_TENANT, 'erasing') ?? 0);
      if (!erasure || begun || number > this.#plan.through) continue;
      this.#plan.start.bringForward(this.#soonestMs(erasure.byToken));
    }
    this.#hurried.clear();
  }

  /** When `erase=now` may start a pass. */
  #soonestMs(byToken: boolean | undefined): number {
    return byToken ? this.#timeOf(this.#tokenPassAtMs) : 0;
  }

  #timeOf(monotonicMs: number): number {
    const { clock } = this.#parts;
    return clock.now() + monotonicMs - clock.monotonic();
  }

  async #pass(plan: Plan): Promise<void> {
    const { clock, store, receipts } = this.#parts;
    const beganMs = clock.monotonic();
    // An attempt that failed halfway may have finished partitions before the plan's latest intents reached them.
    plan.finished.clear();
    await store.control.write([COUNTERS.set(NO_TENANT, 'erasing', plan.through)]);
    let clearedFacts = false;
    for await (const erasures of this.#erasures(0, plan.through)) {
      await receipts.announce(erasures.filter(({ number }) => number > this.#announcedThrough));
      this.#announcedThrough = Math.max(this.#announcedThrough, erasures[erasures.length - 1].number);
      for (const { tenant } of erasures.filter((erasure) => this.#isOffboarding(erasure))) {
        await this.#clearTenant(tenant);
        clearedFacts = true;
      }
    }

    const parts = [...plan.partitions, ...(clearedFacts ? [CONTROL] : [])];
    await unlessAborted(Promise.all(parts.map((part) => this.#erase(part, plan))), this.#stop.signal);

    // A partition that cannot be compacted holds up only the receipts that reach it.
    const isDone = (erasure: Erasure): boolean =>
      [...erasure.partitions, ...(this.#isOffboarding(erasure) ? [CONTROL] : [])].every((part) =>
        plan.finished.has(part),
      );
    for await (const erasures of this.#erasures(0, plan.through)) {
      const done = erasures.filter(isDone);
      await store.control.write(await this.#finishReceipts(done));
      await receipts.announce(done);
      await this.#eachPartition(done, (partition, numbers) => partition.forgetCoverage(numbers));
      await store.control.write(done.map(({ number }) => ERASURES.remove(NO_TENANT, numberKey(number))));
    }
    const complete = parts.every((part) => plan.finished.has(part));
    if (complete) this.#backoffMs = RETRY_MS;
    else this.#resumeAtMs = clock.monotonic() + this.#backOff();
    this.#tokenPassAtMs = clock.monotonic() + TOKEN_WAIT_FACTOR * (clock.monotonic() - beganMs);
    this.#plan = new Plan(clock, complete ? plan.through : 0);
  }

  /** How long to wait after a failure. It doubles until a pass succeeds. */
  #backOff(): number {
    const waitMs = this.#backoffMs;
    this.#backoffMs = Math.min(2 * waitMs, MAX_BACKOFF_MS);
    return waitMs;
  }

  async #erase(part: number, plan: Plan): Promise<void> {
    const { store, log } = this.#parts;
    try {
      await (part === CONTROL ? store.control : store.partitions[part]).erase(plan.deadlineMs);
      plan.finished.add(part);
    } catch (error) {
      if (this.#stop.signal.aborted) return;
      log.error('A partition could not be erased; its receipts wait', {
        partition: part === CONTROL ? 'control' : part,
        error,
      });
    }
  }

  #isOffboarding(erasure: Erasure): boolean {
    return this.#parts.receipts.get(erasure)?.target.kind === 'tenant';
  }

  async #clearTenant(tenant: number): Promise<void> {
    const { control } = this.#parts.store;
    for (const space of TENANT_SPACES) {
      for (const facts of space.scan(control, tenant)) {
        this.#stop.signal.throwIfAborted();
        await control.write(facts.map(({ key }) => space.remove(tenant, key)));
      }
    }
  }

  /** Visits each partition that some of the erasures reach, with their numbers. */
  async #eachPartition(
    erasures: Erasure[],
    visit: (partition: Partition, numbers: number[]) => Promise<void>,
  ): Promise<void> {
    const visits = this.#parts.store.partitions.map(async (partition) => {
      const numbers = erasures
        .filter(({ partitions }) => partitions.includes(partition.index))
        .map(({ number }) => number);
      if (numbers.length > 0) await visit(partition, numbers);
    });
    await Promise.all(visits);
  }

  async #finishReceipts(erasures: Erasure[]): Promise<FactChange[]> {
    const { clock, config, receipts } = this.#parts;
    const shares = new Map<number, Coverage[]>(erasures.map(({ number }) => [number, []]));
    await this.#eachPartition(erasures, async (partition, numbers) => {
      for (const [index, share] of (await partition.coverage(numbers)).entries())
        shares.get(numbers[index])?.push(share);
    });
    return erasures.flatMap(({ tenant, number }) => {
      const receipt = receipts.get({ tenant, number });
      // A crash can come between finishing a receipt and removing its erasure.
      if (receipt?.erasedAt !== null) return [];
      const erasedAt = Math.max(clock.now(), receipt.requestedAt);
      const expiresAt = erasedAt + config.receiptRetentionMs;
      const key = numberKey(number);
      const total = (field: keyof Coverage): number =>
        shares.get(number)?.reduce((sum, share) => sum + share[field], 0) ?? 0;
      const covered = receipt.covered === null ? { topics: total('topics'), messages: total('messages') } : undefined;
      const finished = RECEIPTS.set(
        tenant,
        key,
        { ...receipt, erasedAt, covered, bytesReclaimed: total('bytes') },
        expiresAt,
      );
      return receipt.target.kind === 'tenant'
        ? [finished, OPERATOR_RECEIPTS.set(NO_TENANT, key, tenant, expiresAt)]
        : [finished];
    });
  }

  /** The erasures numbered above `after` and up to `through`, one batch in each turn of the event loop. */
  async *#erasures(after: number, through: number): AsyncGenerator<Erasure[]> {
    const range = { after: numberKey(after), before: numberKey(through + 1) };
    for (const facts of ERASURES.scan(this.#parts.store.control, NO_TENANT, range)) {
      yield facts.map(({ key, value }) => ({ ...value, number: Number(key) }));
      await nextTurn();
      this.#stop.signal.throwIfAborted();
    }
  }
}

function unlessAborted(work: Promise<unknown>, signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const listening = addAbortListener(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(() => listening[Symbol.dispose]());
  });
}
