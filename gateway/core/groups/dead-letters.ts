/**
 * Carries dead letters from the partition where they failed to the one that has their topic. It keeps nothing that a
 * crash could lose, and any step may be repeated, by any node: storage's `dead-letters.ts` says why that is safe.
 */
import { BackgroundTask } from '../../../storage/api/background-task.js';
import { nextTurn } from '../../../storage/api/clock.js';
import { type GroupName, letterFields, originalOf } from '../../../storage/api/dead-letters.js';
import {
  ALL_TENANTS,
  type GroupSpec,
  type LetterCopies,
  type LetterNotice,
  type Letters,
} from '../../../storage/api/groups.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import { toTopicmuxError } from '../api/errors.js';
import type { Services } from '../api/services.js';
import { GROUPS, NAMES, NO_TENANT, TENANTS } from '../control/facts.js';
import type { Group, GroupDirectory } from './directory.js';

type Parts = Pick<Services, 'clock' | 'log' | 'store'> & { directory: GroupDirectory };

/** The task that moves one group's dead letters out of one partition. It ends when there are none left. */
interface Transfer {
  task: BackgroundTask;
  ended: AbortController;
  /** Whether it has been asked for since its last pass began. */
  wanted: boolean;
}

const BATCHES_PER_PASS = 4;
/** How long the source is given to catch up with a deletion that the target has carried out. */
const CATCH_UP_MS = 20;
/** Dead letters may take a tenant to this multiple of its quota. With no limit, repeated seeks could fill the disk. */
const QUOTA_FACTOR = 2;
const BLOCKED_PAUSE_MS = 5000;

export class DeadLetters {
  readonly #parts: Parts;
  readonly #transfers = new Map<string, Transfer>();
  #closed = false;
  #resuming: Promise<void> | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  resume(): void {
    this.#resuming = this.#visitAll().catch((error) => {
      this.#parts.log.warn('Could not look for dead letters; each group will when it is next used', { error });
    });
  }

  expect(group: Group, partition: number, { lettersInMs }: LetterNotice): void {
    if (lettersInMs < Infinity) this.#transfer(group, partition)?.wakeAt(this.#parts.clock.now() + lettersInMs);
  }

  /** Like `expect`, but waits for one attempt to move the letters that are due. A failure is logged and retried. */
  async move(group: Group, partition: number, notice: LetterNotice): Promise<void> {
    if (notice.lettersInMs > 0) return this.expect(group, partition, notice);
    await this.#transfer(group, partition)
      ?.run()
      .catch(() => {});
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const { ended } of this.#transfers.values()) ended.abort();
    await Promise.all([this.#resuming, ...Array.from(this.#transfers.values(), ({ task }) => task.stopped())]);
  }

  #transfer({ name, spec: { tenant, id } }: Group, partition: number): BackgroundTask | undefined {
    if (this.#closed) return undefined;
    const { clock, log } = this.#parts;
    const key = `${id} ${partition}`;
    const known = this.#transfers.get(key);
    if (known) {
      known.wanted = true;
      return known.task;
    }
    const ended = new AbortController();
    const work = async (): Promise<number> => {
      transfer.wanted = false;
      const nextInMs = await this.#pass(tenant, name, partition);
      if (nextInMs === Infinity && !transfer.wanted) {
        this.#transfers.delete(key);
        ended.abort();
      }
      return clock.now() + nextInMs;
    };
    const failed = (error: unknown): void => log.error('Could not move dead letters; trying again', { tenant, error });
    const transfer: Transfer = { task: new BackgroundTask(clock, ended.signal, work, failed), ended, wanted: true };
    this.#transfers.set(key, transfer);
    return transfer.task;
  }

  /** Resolves with how soon there may be more to move. */
  async #pass(tenant: number, name: string, source: number): Promise<number> {
    const { store, directory } = this.#parts;
    const spec = (await directory.find(tenant, name))?.spec;
    if (spec?.deadLetter === undefined) return Infinity;
    /** The tenants whose letters must wait, and the shortest of their waits. The other tenants' letters go on. */
    const waiting: number[] = [];
    let pauseMs = Infinity;
    for (let stored = 0, batches = 0; ; ) {
      const letters = await store.partitions[source].takeLetters(spec, stored, waiting);
      const { messages, failures, applied, lettersInMs } = letters;
      if (messages.length === 0 && waiting.length > 0) return pauseMs;
      if (messages.length === 0 || batches === BATCHES_PER_PASS || this.#closed) return lettersInMs;
      // Deletions from before the tenant had dead letters did not reach every partition. So `applied` can be compared
      // between partitions only once it has passed the group's own intent, which did.
      if (applied < spec.revision) return CATCH_UP_MS;
      const shares = new Map<number, LetterCopies>();
      for (const [index, message] of messages.entries()) {
        const { tenant } = message;
        const share = shares.get(tenant) ?? { tenant, topic: spec.deadLetter, source, applied, copies: [] };
        shares.set(tenant, share);
        share.copies.push(copyOf(message, { tenant: spec.tenant, name }, failures[index]));
      }
      const waitingBefore = waiting.length;
      await Promise.all(
        Array.from(shares.values(), async (share) => {
          const waitMs = await this.#store(spec, share);
          if (waitMs === 0) return;
          waiting.push(share.tenant);
          pauseMs = Math.min(pauseMs, waitMs);
        }),
      );
      if (waiting.length === waitingBefore) batches++;
      stored = failures[failures.length - 1].number;
    }
  }

  /** Resolves with 0 once one tenant's copies are stored, and otherwise with how long they must wait. */
  async #store(spec: GroupSpec, share: LetterCopies): Promise<number> {
    if (await this.#isFull(share.tenant)) return BLOCKED_PAUSE_MS;
    try {
      const accepted = await this.#parts.store.partitionOf(share.tenant, share.topic).storeLetters(spec, share);
      return accepted ? 0 : CATCH_UP_MS;
    } catch (error) {
      // A failed pass makes the whole transfer rest, and no tenant may cause that for the others.
      if (spec.tenant === ALL_TENANTS && toTopicmuxError(error).code === 'topic_sealed') return BLOCKED_PAUSE_MS;
      throw error;
    }
  }

  async #isFull(tenant: number): Promise<boolean> {
    const { store } = this.#parts;
    const quota = TENANTS.get(store.control, tenant, '')?.quotas.storedBytes;
    if (typeof quota !== 'number') return false;
    const shares = await Promise.all(store.partitions.map((partition) => partition.usage(tenant)));
    return shares.reduce((sum, { storedBytes }) => sum + storedBytes, 0) >= QUOTA_FACTOR * quota;
  }

  async #visitAll(): Promise<void> {
    const { control } = this.#parts.store;
    await this.#visit(ALL_TENANTS);
    for (const names of NAMES.scan(control, NO_TENANT)) {
      for (const { value: tenant } of names) {
        if (!this.#closed && TENANTS.get(control, tenant, '')?.hasDeadLetters) await this.#visit(tenant);
      }
      await nextTurn();
      if (this.#closed) return;
    }
  }

  async #visit(tenant: number): Promise<void> {
    const { store, directory } = this.#parts;
    for (const { key, value } of [...GROUPS.scan(store.control, tenant)].flat()) {
      if (this.#closed) return;
      const group = value.deadLetter === undefined ? undefined : await directory.find(tenant, key);
      if (group) await Promise.all(store.partitions.map(({ index }) => this.move(group, index, { lettersInMs: 0 })));
    }
  }
}

/** A redriven message that fails again becomes a new dead letter of the same original. */
function copyOf(failed: StoredMessage, group: GroupName, failure: Letters['failures'][0]): LetterCopies['copies'][0] {
  const message = failure.redriven ? originalOf(failed) : failed;
  const { payload, format } = message;
  return { number: failure.number, payload, format, fields: letterFields(message, group, failure) };
}
