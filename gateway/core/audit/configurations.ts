/**
 * Changes topics' own settings, and writes the audit entries for that.
 *
 * Invariant: the topic's partition commits a change together with a numbered note of it. The note's audit entry and its
 * number are then one write to the control partition, and only after that does the partition drop the note. So each
 * change gets exactly one entry, even across a crash.
 */

import { isDeepStrictEqual } from 'node:util';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { BackgroundTask } from '../../../storage/api/background-task.js';
import type { Configuration, Partition } from '../../../storage/api/partition.js';
import type { TopicSettings } from '../../../storage/api/rules.js';
import { InOrder } from '../../scheduling/in-order.js';
import type { Caller } from '../api/caller.js';
import type { Services } from '../api/services.js';
import { COUNTERS, NO_TENANT } from '../control/facts.js';
import { formatSettings } from '../topics/settings.js';
import { type Audit, type AuditEvent, authorOf } from './audit.js';

type Parts = Pick<Services, 'clock' | 'log' | 'store' | 'draining'> & { audit: Audit; clustered: boolean };

interface Conditions {
  only?: 'create' | 'replace';
  /** The topic's own settings must still be these, or the change gets `conflict`. A missing topic has none. */
  ifSettings?: TopicSettings;
}

/** How soon a partition is asked again, which lets it forget the notes that have been recorded. */
const FOLLOW_UP_MS = 1000;
/** In a cluster, a change that an earlier owner of the control partition sent can arrive at any time. */
const CLUSTER_POLL_MS = 30_000;
const NOTES_PER_WRITE = 256;

export class Configurations {
  readonly #parts: Parts;
  readonly #stop = new AbortController();
  /** Every change passes through here, in a cluster too, so none comes between another's check and its write. */
  readonly #byTopic = new InOrder();
  /** One for each partition. */
  readonly #collectors: BackgroundTask[];

  constructor(parts: Parts) {
    const { clock, log, store, draining } = parts;
    this.#parts = parts;
    this.#collectors = store.partitions.map((partition) => {
      // A node that shuts down stops waiting for owners. The next owner of the control partition takes the notes.
      const failed = (error: unknown): void =>
        log[draining.aborted ? 'debug' : 'error']("Could not audit a change to a topic's settings; trying again", {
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
  async configure(
    caller: Caller,
    topic: string,
    settings: TopicSettings,
    { only, ifSettings }: Conditions = {},
  ): ReturnType<Partition['configure']> {
    const { audit, clock, store } = this.#parts;
    const partition = store.partitionOf(caller.tenant.id, topic);
    const collector = this.#collectors[partition.index];
    const refusal = audit.shortage(caller, entryOf(partition, { topicId: 0, settings }));
    if (refusal) throw refusal;
    const tenant = caller.tenant.id;
    const result = await this.#byTopic.run(`${tenant}/${topic}`, async () => {
      if (ifSettings) {
        const current = (await partition.describe(tenant, topic))?.settings ?? {};
        if (!isDeepStrictEqual(formatSettings(current), formatSettings(ifSettings))) {
          throw new TopicmuxError('conflict', "The topic's settings have changed. Read them again.");
        }
      }
      return partition.configure(tenant, topic, settings, authorOf(caller), only).catch((error) => {
        // A call that failed may still have taken effect.
        collector.wakeAt(clock.now() + FOLLOW_UP_MS);
        throw error;
      });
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
