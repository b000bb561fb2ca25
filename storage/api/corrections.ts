/** How the control partition learns what corrections have deleted in a data partition. */

export interface PartitionCorrections {
  /** Some of the durable notes numbered above `after`, in order. There are none while the partition has no owner. */
  listCorrections(after: number): Promise<{ notes: CorrectionNote[]; more: boolean }>;
  /** Call it when the control partition holds the notes that `listCorrections` gave, with the number of the last. */
  forgetCorrections(through: number): Promise<void>;
}

/**
 * The offsets of replaced messages, by their topic's generation. Cancelled scheduled messages, which have no offset,
 * are here too: the sequence of each, under `CANCELLED` and a keyed hash of its topic, id and publisher.
 */
export type ReplacedOffsets = Record<string, number[]>;

export const CANCELLED = 'cancelled ';

export function countReplaced(offsets: ReplacedOffsets): { corrected: number; cancelled: number } {
  const counts = { corrected: 0, cancelled: 0 };
  for (const [place, { length }] of Object.entries(offsets)) {
    counts[place.startsWith(CANCELLED) ? 'cancelled' : 'corrected'] += length;
  }
  return counts;
}

/** What one batch has replaced. Numbers rise along the partition. */
export interface CorrectionNote {
  number: number;
  tenant: number;
  at: number;
  author?: Corrector['author'];
  offsets: ReplacedOffsets;
}

/** Who sends a correction. */
export interface Corrector {
  /** As the audit trail names it. */
  author: { actor: string; byToken: boolean };
  /** Whether it may replace only the messages of the correction's own publisher. */
  ownOnly: boolean;
}

/**
 * The intent that follows corrections. It deletes the dead letters that are copies of these messages, and the messages
 * themselves if they are in `topics`. Only a restored store still holds those.
 */
export interface ReplacedTarget {
  kind: 'replaced';
  offsets: ReplacedOffsets;
  topics: string[];
  /** When the first of them was replaced, which is when the time to erase them began. */
  at: number;
}

/** What a tenant's corrections have deleted since the time `at`. */
export type Replaced = Pick<CorrectionNote, 'tenant' | 'at' | 'offsets'>;

/** Gives one item for each tenant. */
export function mergeNotes(notes: readonly Replaced[]): Replaced[] {
  const tenants = new Map<number, Replaced>();
  for (const { tenant, at, offsets } of notes) {
    const merged = tenants.get(tenant) ?? { tenant, at, offsets: {} };
    tenants.set(tenant, merged);
    merged.at = Math.min(merged.at, at);
    for (const [generation, replaced] of Object.entries(offsets)) {
      merged.offsets[generation] ??= [];
      for (const offset of replaced) merged.offsets[generation].push(offset);
    }
  }
  return [...tenants.values()];
}
