/**
 * One pull. The scan is the group's one pass through the log, in order. A pull takes the retries that are due, then
 * the messages that the scan has passed but not delivered, and then moves the scan on. For a group over all
 * tenants, `tenant-scan.ts` moves it first.
 *
 * Retries get at most half while there is other work, so no number of failing topics can starve the rest. A pull
 * that asks for a suspect takes that one message and nothing else.
 *
 * Invariant: the scan passes a message only by delivering it, by noting it in a topic that is already unfinished, or
 * because the filter refuses it or it is an import from before the group's start.
 */

import { unlessDamaged } from '../../api/failures.js';
import { type GroupPull, Isolation, type Pulled } from '../../api/groups.js';
import { isOlderImport, type StoredMessage } from '../../api/message.js';
import { READ_SLICE_MS } from '../../api/scheduler.js';
import type { Uses } from '../../engine/parts.js';
import { SliceBuilder } from '../read/slice-builder.js';
import { Backlog, type BacklogParts } from './backlog.js';
import type { LoadedGroup } from './loaded-group.js';
import { Redriven } from './redriven.js';
import { reviewWaiting } from './review.js';
import { type ScanParts, skipToEnd, TenantScan } from './tenant-scan.js';
import type { Lease, Unfinished } from './unfinished.js';

export type PullParts = BacklogParts & ScanParts & Uses<'clock' | 'report'>;

const MAX_STRIDE = 4096;
const SCAN_BYTES = 2 ** 20;
/** A pull that has found something reads the log this many times, and one that has not, this many. */
const SCANS_WITH_MESSAGES = 2;
const SCANS_WITHOUT = 32;
const DAMAGE_RETRY_MS = 30_000;

export class Pull {
  readonly #parts: PullParts;
  readonly #group: LoadedGroup;
  readonly #request: GroupPull;
  readonly #lease: Lease;
  readonly #messages: StoredMessage[] = [];
  readonly #attempts: number[] = [];
  readonly #redriven: number[] = [];
  #bytes = 0;

  constructor(parts: PullParts, group: LoadedGroup, request: GroupPull) {
    this.#parts = parts;
    this.#group = group;
    this.#request = request;
    this.#lease = group.leases.create(request);
  }

  async run(): Promise<Omit<Pulled, 'lettersInMs' | 'suspectsDue'>> {
    const { id, isolation } = this.#lease;
    const { retries } = this.#group.progress;
    let more = false;
    this.#group.filterMs = 0;
    if (isolation === Isolation.None) more = await this.#takeOrdinary();
    else await this.#resume(() => retries[isolation].takeDue(this.#now()), 1);
    const delivered = { messages: this.#messages, attempts: this.#attempts, redriven: this.#redriven };
    return { lease: id, ...delivered, more, filterMs: this.#group.filterMs };
  }

  /** Returns whether it stopped before it had looked everywhere. */
  async #takeOrdinary(): Promise<boolean> {
    const group = this.#group;
    const { limit } = this.#request;
    const { ready } = group.progress;
    const retries = group.progress.retries[Isolation.None];
    const hasDueRetries = (): boolean => retries.nextAt <= this.#now();
    const nextRetry = (): Unfinished | undefined => retries.takeDue(this.#now());
    await reviewWaiting(this.#parts, group);
    if (hasDueRetries()) {
      group.retriesFirst = !group.retriesFirst;
      await this.#resume(nextRetry, Math[group.retriesFirst ? 'ceil' : 'floor'](limit / 2));
    }
    if (!group.acrossTenants) await this.#takeReady();
    const scanned = await (group.acrossTenants ? this.#takeInTurns() : this.#scan()).catch((error) => {
      // What is leased must reach its worker. The next pull meets the failure again.
      if (this.#messages.length === 0 && !hasDueRetries()) throw error;
      return true;
    });
    if (hasDueRetries()) await this.#resume(nextRetry, limit);
    return !scanned || ready.any || hasDueRetries() || group.unreviewed.length > 0;
  }

  async #takeReady(): Promise<void> {
    const { ready } = this.#group.progress;
    if (ready.any) await this.#resume(() => ready.take(), this.#request.limit);
  }

  /** Returns whether it has looked at all that it may. What is ready is delivered even if a read fails. */
  async #takeInTurns(): Promise<boolean> {
    const { brief } = this.#request;
    const scan = new TenantScan(this.#parts, this.#group);
    const [advanced] = await Promise.allSettled([scan.advance(brief ? 1 : SCANS_WITHOUT)]);
    for (let reads = 0; reads < (brief ? 1 : SCANS_WITH_MESSAGES) && !this.#isOver; reads++) {
      await scan.catchUp().finally(() => this.#takeReady());
    }
    if (advanced.status === 'rejected') throw advanced.reason;
    return this.#group.caughtUp && scan.nextBehind === undefined;
  }

  get #isOver(): boolean {
    const { limit, maxBytes } = this.#request;
    const { closed, outdated } = this.#group;
    return closed || outdated || this.#messages.length >= limit || this.#bytes >= maxBytes;
  }

  #now(): number {
    return this.#group.progress.now();
  }

  /** One slice of delivering from behind the scan, until the pull has `count` messages. */
  async #resume(next: () => Unfinished | undefined, count: number): Promise<void> {
    const { view, clock, log } = this.#parts;
    const group = this.#group;
    const { progress } = group;
    if (this.#isOver || count <= this.#messages.length) return;
    await view.slice(group.spec.tenant, () => {
      if (group.closed) return;
      const bounds = { limit: count - this.#messages.length, maxBytes: this.#request.maxBytes - this.#bytes };
      const builder = new SliceBuilder(bounds, clock);
      const backlog = new Backlog(this.#parts);
      let damaged = 0;
      for (let going = true; going && builder.step(); ) {
        const topic = next();
        if (!topic) break;
        const outcome = unlessDamaged(() => this.#take(topic, backlog, builder), undefined);
        if (outcome !== undefined) progress.schedule(topic);
        else if (topic.held.length === 0) progress.retries[Isolation.None].add(topic, this.#now() + DAMAGE_RETRY_MS);
        if (outcome === undefined) damaged++;
        going = outcome !== false;
      }
      if (damaged > 0) this.#reportDamage(damaged);
      for (const message of builder.finish(log.place.partition)) this.#keep(message);
    });
  }

  /** Delivers what the topic has next. False means that the slice can take no more. */
  #take(topic: Unfinished, backlog: Backlog, builder: SliceBuilder): boolean {
    const { progress, leases, filter, spec } = this.#group;
    const { isolation } = this.#lease;
    const now = this.#now();
    const endMs = now + READ_SLICE_MS;
    // A message that was acknowledged early keeps its place in the window, which bounds a topic's statuses.
    const isRedriven = topic instanceof Redriven;
    let window = isolation === Isolation.None && !isRedriven ? spec.maxInFlightPerTopic : 1;
    let paused = false;
    let visits = 0;
    const whole = backlog.walk(topic, ({ sequence }, record) => {
      const first = topic.held.length === 0;
      // Moving up to the topic's very next message finishes nothing, so that alone need not be saved.
      if (visits === 0 && first && topic.statuses.length === 0) topic.from = sequence;
      else if (first) progress.advance(topic, sequence);
      if (visits++ > 0 && (!builder.step() || (filter && this.#now() > endMs))) return false;
      const status = topic.statusAt(sequence);
      if (status?.cause === 'done') return first || --window > 0;
      const verdict = record && this.#group.judge(record, topic);
      if (verdict === 'uncounted') {
        // Behind a held message it could be met again, so it waits until it is the topic's first.
        paused = !first;
        if (paused) return false;
        progress.countFilterFailure();
        progress.advance(topic, sequence + 1);
      }
      if (!record || verdict !== 'wanted') return true;
      paused =
        status !== undefined && (status.letter > 0 || status.isolation > isolation || progress.retryAt(status) > now);
      if (paused || !builder.add(record)) return false;
      leases.deliver(this.#lease, topic, sequence, now);
      if (isRedriven) this.#redriven.push(this.#attempts.length);
      this.#attempts.push((status?.attempts ?? 0) + 1);
      return --window > 0;
    });
    if (whole && topic.held.length === 0) progress.advance(topic, topic.last + 1);
    return whole || paused || window === 0;
  }

  /** Returns whether it has looked at all that it may. */
  async #scan(): Promise<boolean> {
    const { log, many, arrivals } = this.#parts;
    const group = this.#group;
    const { progress } = group;
    if (await skipToEnd(this.#parts, group)) return true;
    for (let scans = 0; !this.#isOver; scans++) {
      const { spec } = group;
      if (scans > 0 && this.#request.brief) break;
      if (scans >= (this.#messages.length > 0 ? SCANS_WITH_MESSAGES : SCANS_WITHOUT)) break;
      if (progress.position < log.sequence) {
        const limit = Math.max(this.#request.limit - this.#messages.length, group.stride);
        const after = progress.position;
        const slice = await many.read({ tenant: spec.tenant, topics: spec.topics, after, limit, maxBytes: SCAN_BYTES });
        if (!group.follows(spec)) continue;
        const before = this.#messages.length;
        const passed = this.#pass(slice.messages);
        if (passed === slice.messages.length) progress.position = slice.position;
        else if (!this.#isOver && this.#parts.room(group) <= 0) return true;
        const skipped = passed - (this.#messages.length - before);
        group.stride = skipped > 0 ? Math.min(2 * passed, MAX_STRIDE) : 0;
      }
      if (progress.position >= log.sequence) {
        arrivals.setCaughtUp(group, true);
        return true;
      }
    }
    return false;
  }

  /** Moves the scan over as many of the messages as it can, and returns how many. */
  #pass(messages: StoredMessage[]): number {
    const { progress, leases, filter, spec } = this.#group;
    const now = this.#now();
    let room = this.#parts.room(this.#group);
    let passed = 0;
    const countFailure = (): void => progress.countFilterFailure();
    for (const message of messages) {
      const { topicId, sequence } = message;
      if (this.#isOver || (filter && passed > 0 && this.#now() > now + READ_SLICE_MS)) break;
      if (!isOlderImport(message, spec.since) && (!filter || filter(message, countFailure))) {
        const known = progress.ledger.topics.get(topicId);
        if (!known && room-- <= 0) break;
        const topic = known ?? progress.open(topicId, sequence);
        if (!known || this.#continues(topic, spec.maxInFlightPerTopic)) {
          leases.deliver(this.#lease, topic, sequence, now);
          this.#attempts.push(1);
          this.#keep(message);
        }
        topic.last = sequence;
      }
      progress.position = sequence;
      passed++;
    }
    return passed;
  }

  /** Whether this pull holds all of the topic that the scan has passed, and may hold more. */
  #continues({ held, statuses, last }: Unfinished, window: number): boolean {
    const newest = held.at(-1);
    const taken = held.length + (statuses.length > 0 ? statuses.filter(({ cause }) => cause === 'done').length : 0);
    return newest?.lease === this.#lease && newest.sequence === last && taken < window;
  }

  #reportDamage(topics: number): void {
    const { report, log } = this.#parts;
    const fields = { folder: log.place.folder, tenant: this.#group.spec.tenant, topics };
    report('error', 'Damaged messages hold up topics of a group. Run topicmux verify', fields);
  }

  #keep(message: StoredMessage): void {
    this.#messages.push(message);
    this.#bytes += message.recordBytes;
  }
}
