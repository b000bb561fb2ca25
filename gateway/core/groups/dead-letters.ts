/**
 * Carries dead letters from the partition where they failed to the one that has their topic. It keeps nothing that a
 * crash could lose, and any step may be repeated, by any node: storage's `dead-letters.ts` says why that is safe.
 */
import { formatGeneration } from '../../../sdk/protocol/names.js';
import { BackgroundTask } from '../../../storage/api/background-task.js';
import { nextTurn } from '../../../storage/api/clock.js';
import type { LetterCopies, LetterNotice, Letters } from '../../../storage/api/groups.js';
import type { StoredMessage } from '../../../storage/api/message.js';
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
const OVER_QUOTA_PAUSE_MS = 5000;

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
    const topic = spec?.deadLetter;
    if (!spec || topic === undefined) return Infinity;
    for (let stored = 0, batches = 0; ; batches++) {
      const { messages, failures, applied, lettersInMs } = await store.partitions[source].takeLetters(spec, stored);
      if (messages.length === 0 || batches === BATCHES_PER_PASS || this.#closed) return lettersInMs;
      // Deletions from before the tenant had dead letters did not reach every partition. So `applied` can be compared
      // between partitions only once it has passed the group's own intent, which did.
      if (applied < spec.revision) return CATCH_UP_MS;
      if (await this.#isFull(tenant)) return OVER_QUOTA_PAUSE_MS;
      const copies = messages.map((message, index) => copyOf(message, name, failures[index]));
      const accepted = await store.partitionOf(tenant, topic).storeLetters(spec, { topic, source, applied, copies });
      if (!accepted) return CATCH_UP_MS;
      stored = copies[copies.length - 1].number;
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
    const { store, directory } = this.#parts;
    for (const names of NAMES.scan(store.control, NO_TENANT)) {
      for (const { value: tenant } of names) {
        if (!TENANTS.get(store.control, tenant, '')?.hasDeadLetters) continue;
        for (const { key, value } of [...GROUPS.scan(store.control, tenant)].flat()) {
          if (this.#closed) return;
          const group = value.deadLetter === undefined ? undefined : await directory.find(tenant, key);
          if (group)
            await Promise.all(store.partitions.map(({ index }) => this.move(group, index, { lettersInMs: 0 })));
        }
      }
      await nextTurn();
      if (this.#closed) return;
    }
  }
}

/** `id` and `final` meant something in the original's topic only. Key and publisher stay, for deletions to find. */
function copyOf(message: StoredMessage, group: string, failure: Letters['failures'][0]): LetterCopies['copies'][0] {
  const { topic, offset, format, payload } = message;
  const { key, publisher, contentType, headers, origins = [] } = message.fields ?? {};
  const generation = formatGeneration(message.partition, message.topicId);
  const added = {
    'topicmux-origin-topic': topic,
    'topicmux-origin-generation': generation,
    'topicmux-origin-offset': String(offset),
    'topicmux-group': group,
    'topicmux-attempts': String(failure.attempts),
    'topicmux-reason': failure.reason ?? failure.cause,
  };
  const fields = { key, publisher, contentType, headers: { ...headers, ...added } };
  const copy = { number: failure.number, payload, format };
  return { ...copy, fields: { ...fields, origins: [{ topic, generation, offset }, ...origins] } };
}
