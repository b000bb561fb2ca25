/** Deletes the memberships of topics that have ended, and those that an intent covers. */
import type { BackgroundTask } from '../../api/background-task.js';
import type { Intent } from '../../api/partition.js';
import type { Uses } from '../../engine/parts.js';
import { appliedIntent } from '../../erasure/deletion/intents.js';
import { fromSortable } from '../../platform/numbers.js';
import { ENDED_SCOPE, membershipKey } from '../../state/memberships.js';

type Parts = Uses<'state' | 'journal' | 'committer' | 'flow' | 'tasks'>;

const SLICE = { limit: 128 };

export class MemberCleanup {
  readonly #parts: Parts;
  readonly #task: BackgroundTask;

  constructor(parts: Parts) {
    const { state, tasks, committer, flow } = parts;
    this.#parts = parts;
    this.#task = tasks.leaderTask('Removing the members of deleted topics', async () => {
      while (this.#hasWork) {
        await flow.pause();
        committer.unhurried(() => this.#clearSlice());
      }
      await committer.flush();
      return Infinity;
    });
    state.memberships.on('ended', () => this.#task.wakeAt(0));
    if (this.#hasWork) this.#task.wakeAt(0);
  }

  /** An erasure calls this first, since a membership holds the names of its topic and its subject. */
  async settle(): Promise<void> {
    if (this.#hasWork) await this.#task.run();
  }

  /** Call it before the intents are staged. If a crash comes between the two, they are sent again. */
  async carryOut(intents: Intent[]): Promise<void> {
    for (const { id, tenant, target } of intents) {
      // Once an intent has been applied, the memberships that it matches are new ones.
      const isNew = (): boolean => id > appliedIntent(this.#parts);
      if ('hash' in target && target.forgets) await this.#remove(tenant, target.hash, isNew);
      if (target.kind !== 'members') continue;
      const topicHashes = new Map<string, Set<string>>();
      for (const [subject, topic] of target.removed) {
        topicHashes.set(subject, (topicHashes.get(subject) ?? new Set<string>()).add(topic));
      }
      const { hashOf } = this.#parts.state.memberships;
      for (const [subjectHash, hashes] of topicHashes) {
        await this.#remove(tenant, subjectHash, (topic) => isNew() && hashes.has(hashOf(tenant, topic)));
      }
    }
  }

  async #remove(tenant: number, subjectHash: string, covers: (topic: string) => boolean): Promise<void> {
    const { state, journal, flow } = this.#parts;
    for (let after: string | undefined; ; ) {
      await flow.pause();
      const topics = state.memberships.ofSubject(tenant, subjectHash, { ...SLICE, after }).map(({ topic }) => topic);
      for (const topic of topics.filter(covers)) journal.deleteFact(membershipKey(tenant, subjectHash, topic));
      if (topics.length < SLICE.limit) return;
      after = topics[topics.length - 1];
    }
  }

  get #hasWork(): boolean {
    return this.#parts.state.facts.list(ENDED_SCOPE, { limit: 1 }).length > 0;
  }

  #clearSlice(): void {
    const { state, journal } = this.#parts;
    const { facts, memberships } = state;
    const notes = facts.list<number>(ENDED_SCOPE, SLICE);
    let limit = SLICE.limit;
    for (const { key, value: tenant } of notes) {
      const found = memberships.ofTopic({ tenant, topicId: fromSortable(key) }, { limit });
      for (const { subject, topic } of found) {
        journal.deleteFact(membershipKey(tenant, memberships.hashOf(tenant, subject), topic));
      }
      limit -= found.length;
      if (limit === 0) break;
      journal.deleteFact(ENDED_SCOPE + key);
    }
  }
}
