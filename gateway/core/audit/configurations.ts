/**
 * Changes topics' own settings, and writes the audit entries for that.
 *
 * Invariant: the topic's partition commits a change together with a numbered note of it. The note's audit entry and its
 * number are then one write to the control partition, and only after that does the partition drop the note. So each
 * change gets exactly one entry, even across a crash.
 */

import { BackgroundTask } from '../../../storage/api/background-task.js';
import type { Configuration, Partition } from '../../../storage/api/partition.js';
import type { TopicSettings } from '../../../storage/api/rules.js';
import type { Caller } from '../api/caller.js';
import type { Services } from '../api/services.js';
import { COUNTERS, NO_TENANT } from '../control/facts.js';
import { formatSettings } from '../topics/settings.js';
import { type Audit, type AuditEvent, authorOf } from './audit.js';

type Parts = Pick<Services, 'clock' | 'log' | 'store'> & { audit: Audit; clustered: boolean };

/** How soon a partition is asked again, which lets it forget the notes that have been recorded. */
const FOLLOW_UP_MS = 1000;
/** In a cluster, a change that an earlier owner of the control partition sent can arrive at any time. */
const CLUSTER_POLL_MS = 30_000;
const NOTES_PER_WRITE = 256;

export class Configurations {
  readonly #parts: Parts;
  readonly #stop = new AbortController();
  /** One for each partition. */
  readonly #collectors: BackgroundTask[];

  constructor(parts: Parts) {
    const { clock, log, store } = parts;
    this.#parts = parts;
    this.#collectors = store.partitions.map((partition) => {
      const failed = (error: unknown): void =>
        log.error("Could not audit a change to a topic's settings; trying again", {
          partition: partition.index,
          error,
        });
      return new BackgroundTask(clock, AbortSignal.any([this.#stop.signal]), () => this.#collect(partition), failed);
    });
  }

  /** Records what a crash left unrecorded. A cluster does not wait for it, since a partition may have no owner yet. */
  async start(): Promise<void> {
    const passes = Promise.allSettled(this.#collectors.map((collector) => collector.run()));
    if (!this.#parts.clustered) await passes;
  }

  /** Resolves when the settings and their audit entry are durable. */
  async configure(caller: Caller, topic: string, settings: TopicSettings): ReturnType<Partition['configure']> {
    const { audit, clock, store } = this.#parts;
    const partition = store.partitionOf(caller.tenant.id, topic);
    const collector = this.#collectors[partition.index];
    const refusal = audit.shortage(caller, entryOf(partition, { topicId: 0, settings }));
    if (refusal) throw refusal;
    const result = await partition.configure(caller.tenant.id, topic, settings, authorOf(caller)).catch((error) => {
      // A call that failed may still have taken effect.
      collector.wakeAt(clock.now() + FOLLOW_UP_MS);
      throw error;
    });
    await collector.run();
    return result;
  }

  async close(): Promise<void> {
    this.#stop.abort();
    await Promise.all(this.#collectors.map((collector) => collector.stopped()));
  }

  /** Resolves with when to look again. */
  async #collect(partition: Partition): Promise<number> {
    const { audit, clock, clustered, store } = this.#parts;
    const key = `configured/${partition.index}`;
    for (;;) {
      const recorded = COUNTERS.get(store.control, NO_TENANT, key) ?? 0;
      const notes = await partition.takeConfigurations(recorded, NOTES_PER_WRITE);
      this.#stop.signal.throwIfAborted();
      if (notes.length === 0) return clustered ? clock.now() + CLUSTER_POLL_MS : Infinity;
      // The writes of one turn share a commit.
      await Promise.all(
        notes.map((note) => audit.record(note, entryOf(partition, note), [COUNTERS.set(NO_TENANT, key, note.number)])),
      );
      if (notes.length < NOTES_PER_WRITE) return clock.now() + FOLLOW_UP_MS;
    }
  }
}

function entryOf({ index }: Partition, { topicId, settings }: Pick<Configuration, 'topicId' | 'settings'>): AuditEvent {
  return {
    action: 'topics.put',
    target: { kind: 'topicId', partition: index, topicId },
    settings: formatSettings(settings),
  };
}
