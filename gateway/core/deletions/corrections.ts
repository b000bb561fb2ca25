/**
 * Records in the control partition what corrections have deleted, and which scheduled messages were cancelled. A
 * restore repeats both from that record, and for a tenant that has dead letters an intent takes corrections to the
 * copies.
 *
 * Invariant: a partition commits a correction together with a numbered note of it. The record, the intent and the
 * note's number are then one write, and only after that does the partition drop the note. So a crash loses none.
 */
import { BackgroundTask } from '../../../storage/api/background-task.js';
import { type CorrectionNote, countReplaced, mergeNotes } from '../../../storage/api/corrections.js';
import type { Author, Partition } from '../../../storage/api/partition.js';
import type { Services } from '../api/services.js';
import { type AuditAllowance, CORRECTION_BYTES } from '../audit/allowance.js';
import { CORRECTIONS, COUNTERS, NO_TENANT, numberKey, TENANTS } from '../control/facts.js';
import type { Intents } from './intents.js';

type Parts = Pick<Services, 'config' | 'clock' | 'log' | 'store'> & { allowance: AuditAllowance; intents: Intents };

/**
 * A correction can be published through any node, so this one looks for notes. All that a tenant has share a record.
 */
const LOOK_EVERY_MS = 1000;

/** The key of the counter that holds the number of a partition's last recorded note. */
export function recordedKey(partition: number): string {
  return `corrected/${partition}`;
}

export class CorrectionRecorder {
  readonly #parts: Parts;
  readonly #stop = new AbortController();
  /** One for each partition. */
  readonly #tasks: BackgroundTask[];

  constructor(parts: Parts) {
    const { clock, log, store } = parts;
    this.#parts = parts;
    this.#tasks = store.partitions.map((partition) => {
      const failed = (error: unknown): void =>
        log.warn('Could not record what corrections deleted; trying again', { partition: partition.index, error });
      return new BackgroundTask(clock, AbortSignal.any([this.#stop.signal]), () => this.#collect(partition), failed);
    });
  }

  start(): void {
    for (const task of this.#tasks) task.wakeAt(0);
  }

  async close(): Promise<void> {
    this.#stop.abort();
    await Promise.all(this.#tasks.map((task) => task.stopped()));
  }

  /** Resolves with when to look again. */
  async #collect(partition: Partition): Promise<number> {
    const { clock, config, store } = this.#parts;
    const key = recordedKey(partition.index);
    for (let passed = 0; ; ) {
      const { notes, more } = await partition.listCorrections(passed);
      this.#stop.signal.throwIfAborted();
      if (notes.length > 0) {
        const recorded = COUNTERS.get(store.control, NO_TENANT, key) ?? 0;
        passed = notes[notes.length - 1].number;
        await this.#record(
          notes.filter(({ number }) => number > recorded),
          key,
        );
        await partition.forgetCorrections(passed);
      }
      if (!more) return clock.now() + Math.min(LOOK_EVERY_MS, config.store.eraseWithinMs / 8);
    }
  }

  /** With no notes it still waits for the control partition, so nothing is forgotten before it is durable there. */
  async #record(notes: CorrectionNote[], key: string): Promise<void> {
    const { allowance, config, intents, store } = this.#parts;
    const { control } = store;
    let number = COUNTERS.get(control, NO_TENANT, 'event') ?? 0;
    const changes = mergeNotes(notes).flatMap(({ tenant, at, offsets }) => {
      const fact = TENANTS.get(control, tenant, '');
      if (!fact) return [];
      const event = { tenant, number: ++number, at };
      const record = CORRECTIONS.set(tenant, numberKey(number), { at, offsets }, at + config.receiptRetentionMs);
      if (!fact.hasDeadLetters || countReplaced(offsets).corrected === 0) return [record];
      const everywhere = intents.partitionsFor(tenant, ['**']);
      return [record, intents.prepare(event, { kind: 'replaced', offsets, topics: [], at }, everywhere, true)];
    });
    if (notes.length > 0) {
      changes.push(COUNTERS.set(NO_TENANT, 'event', number));
      changes.push(COUNTERS.set(NO_TENANT, key, notes[notes.length - 1].number));
    }
    // Each charge reads the balance that the one before it left. The writes of one turn share a commit.
    const charges = chargesOf(notes).map(({ tenant, author, bytes }) =>
      control.write(TENANTS.get(control, tenant, '') ? allowance.charge(tenant, author, bytes) : []),
    );
    await Promise.all([control.write(changes), ...charges]);
  }
}

type Charge = { tenant: number; author: Author; bytes: number };

function chargesOf(notes: CorrectionNote[]): Charge[] {
  const charges = new Map<string, Charge>();
  for (const { tenant, author, offsets } of notes) {
    if (!author) continue;
    const key = `${tenant} ${author.actor}`;
    const bytes = (charges.get(key)?.bytes ?? 0) + CORRECTION_BYTES * Object.values(offsets).flat().length;
    charges.set(key, { tenant, author, bytes });
  }
  return [...charges.values()];
}
