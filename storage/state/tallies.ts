/** Totals that follow from the heads: what each tenant stores, and what each deletion has been found to cover. */
import type { Usage } from '../partition.js';
import { factKey } from './fact-keys.js';
import type { Facts } from './facts.js';

const MAX_OPEN_TENANTS = 4096;
/** A deletion's total is read when its erasure ends, so it need outlast only that. */
const MIN_RECLAIMED_KEPT_MS = 10 * 60_000;
/** Once read, it is needed again only if the receipt could not be written. */
const REPORTED_KEPT_MS = 60_000;

interface OpenUsage extends Usage {
  saved: Usage;
}

export class Tallies {
  readonly #facts: Facts;
  readonly #reclaimedKeptMs: number;
  /** Changed in place by every publish, and written to the facts before a checkpoint. */
  readonly #open = new Map<number, OpenUsage>();

  constructor(facts: Facts, eraseWithinMs: number) {
    this.#facts = facts;
    this.#reclaimedKeptMs = Math.max(2 * eraseWithinMs, MIN_RECLAIMED_KEPT_MS);
  }

  /** The tenant's live totals. Change them at once: another call may close them. */
  usage(tenant: number): Usage {
    let usage = this.#open.get(tenant);
    if (!usage) {
      if (this.#open.size >= MAX_OPEN_TENANTS) this.close();
      const saved = this.#facts.get<Usage>(factKey('usage', tenant)) ?? { topics: 0, storedBytes: 0 };
      usage = { topics: saved.topics, storedBytes: saved.storedBytes, saved };
      this.#open.set(tenant, usage);
    }
    return usage;
  }

  /** Those that have a topic here. */
  tenants(): number[] {
    this.close();
    return Array.from(this.#facts.listAll('usage/'), ({ key }) => Number.parseInt(key, 10));
  }

  close(): void {
    for (const [tenant, { topics, storedBytes, saved }] of this.#open) {
      if (topics === saved.topics && storedBytes === saved.storedBytes) continue;
      if (topics === 0) this.#facts.forget(factKey('usage', tenant));
      else this.#facts.derive(factKey('usage', tenant), { topics, storedBytes });
    }
    this.#open.clear();
  }

  /** The total for a deletion whose erasure has ended. */
  reportReclaimed(intentId: number, nowMs: number): number {
    const total = this.#facts.get<number>(reclaimedKey(intentId));
    if (total) this.#facts.derive(reclaimedKey(intentId), total, Math.ceil(nowMs + REPORTED_KEPT_MS));
    return total ?? 0;
  }

  addReclaimed(intentId: number, bytes: number, timeMs: number): void {
    if (intentId === 0 || bytes <= 0) return;
    const total = (this.#facts.get<number>(reclaimedKey(intentId)) ?? 0) + bytes;
    this.#facts.derive(reclaimedKey(intentId), total, Math.ceil(timeMs + this.#reclaimedKeptMs));
  }
}

function reclaimedKey(intentId: number): string {
  return factKey('reclaimed', 0, String(intentId));
}
