/** Removes the facts of epochs, groups and tenants that have ended, and the nack reasons of messages that have. */

import type { BackgroundTask } from '../../api/background-task.js';
import { unlessDamaged } from '../../api/failures.js';
import { ALL_TENANTS, LAST_EPOCH } from '../../api/groups.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { fromSortable, sortable } from '../../platform/numbers.js';
import { factKey } from '../../state/fact-keys.js';
import { COMMITS } from '../commits/chunks.js';
import { Backlog, type BacklogParts } from './backlog.js';
import { groupPart, PROGRESS, REASONS, STALE } from './keys.js';

type Parts = BacklogParts & Uses<'journal' | 'flow' | 'tasks'>;

const FACTS_PER_SLICE = 256;
/** The commits of Kafka groups go this way only with their tenant. */
const SPACES = [REASONS, PROGRESS, COMMITS];

export class Cleanup {
  readonly #parts: Parts;
  readonly #task: BackgroundTask;

  constructor(parts: Parts) {
    const { tasks, state } = parts;
    this.#parts = parts;
    this.#task = tasks.leaderTask('Removing the progress of groups', async () => {
      for (const { key } of state.facts.listAll(STALE)) await this.#removeStale(key);
      return Infinity;
    });
    if (this.#hasWork) this.#task.wakeAt(0);
  }

  /** Logs that the facts below an epoch are to go: one group's, or without one, all of the tenant's. */
  order(tenant: number, group: number | undefined, epoch: number): void {
    const { state, journal } = this.#parts;
    const part = group === undefined ? '' : groupPart(group);
    const range = { before: sortable(epoch), limit: 1 };
    if (SPACES.every((space) => state.facts.list(factKey(space, tenant, part), range).length === 0)) return;
    journal.putFact(`${STALE}${tenant}/${part}`, epoch);
    this.#task.wakeAt(0);
  }

  /**
   * Logs that what the groups over all tenants keep about a deleted tenant is to go, whether or not they are loaded.
   */
  orderAcross(tenant: number): void {
    const { state, journal } = this.#parts;
    const scope = factKey(PROGRESS, ALL_TENANTS);
    for (let [first] = state.facts.list(scope, { limit: 1 }); first; ) {
      const epoch = first.key.split('/', 2).join('/');
      journal.deleteFact(`${scope}${epoch}/behind/${tenant}`);
      const owner = `${ALL_TENANTS}/${epoch}/tenants/${tenant}/`;
      if (state.facts.list(`${PROGRESS}/${owner}`, { limit: 1 }).length > 0) {
        journal.putFact(STALE + owner, LAST_EPOCH);
        this.#task.wakeAt(0);
      }
      // "0" is the character after "/", so this skips the rest of the epoch's facts.
      [first] = state.facts.list(scope, { after: `${epoch}0`, limit: 1 });
    }
  }

  /** An erasure calls this first. A reason may quote its message, so it lasts no longer than that does. */
  async settle(): Promise<void> {
    const { state, journal, flow } = this.#parts;
    if (this.#hasWork) await this.#task.run();
    const scope = `${REASONS}/`;
    for (let after: string | undefined; ; await flow.pause()) {
      const reasons = state.facts.list(scope, { after, limit: FACTS_PER_SLICE });
      if (reasons.length === 0) return;
      const backlog = new Backlog(this.#parts);
      for (const { key } of reasons) {
        const sequence = fromSortable(key.slice(key.lastIndexOf('/') + 1));
        const record = unlessDamaged(() => backlog.message(sequence), undefined);
        if (record === BEHIND) break;
        if (!record) journal.deleteFact(scope + key);
        after = key;
      }
    }
  }

  get #hasWork(): boolean {
    return this.#parts.state.facts.list(STALE, { limit: 1 }).length > 0;
  }

  async #removeStale(owner: string): Promise<void> {
    const { state, journal, flow } = this.#parts;
    const epoch = state.facts.get<number>(STALE + owner) ?? 0;
    const before = epoch === LAST_EPOCH ? undefined : sortable(epoch);
    for (const scope of SPACES.map((space) => `${space}/${owner}`)) {
      for (let after: string | undefined; ; await flow.pause()) {
        const facts = state.facts.list(scope, { after, before, limit: FACTS_PER_SLICE });
        if (facts.length === 0) break;
        for (const { key } of facts) journal.deleteFact(scope + key);
        after = facts[facts.length - 1].key;
      }
    }
    // A later seek may have raised it meanwhile, and has woken another pass.
    if (state.facts.get(STALE + owner) === epoch) journal.deleteFact(STALE + owner);
  }
}
