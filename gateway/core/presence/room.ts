/**
 * Who is present in one topic, and what has changed.
 *
 * Invariant: nothing is queued for a watcher. It has a place in the room's list of changes, which holds only each
 * subject's newest. Watchers are woken together, and less often the more there are, so that one frame tells each of
 * them about many arrivals.
 */
import type { Clock } from '../../../storage/api/clock.js';

/** One presence of a subject: a tab or a device, on any node. It never changes; an update replaces it. */
export interface PresenceEntry {
  readonly id: string;
  readonly tenant: number;
  readonly topic: string;
  readonly subject: string;
  /** JSON text. */
  readonly data: string | undefined;
  /** Of a subject's entries that have data, the one with the highest stamp is shown. */
  readonly stamp: number;
}

/** How far a watcher has been told. */
export interface RoomPlace {
  version: number;
  /** The version at which its latest whole list began. It need not hear of those who had left by then. */
  listedAt: number;
}

interface Change {
  version: number;
  subject: string;
  /** `replaced` once the subject has a newer change. */
  state: 'present' | 'left' | 'replaced';
  data: string | undefined;
}

const MIN_WAKE_INTERVAL_MS = 50;
const MAX_WAKE_INTERVAL_MS = 2000;
const WAKE_MS_PER_WATCHER = 1;
/** The list of changes is compacted when it is this much longer than twice the number of subjects. */
const SPARE_CHANGES = 4;

export function presentJson({ subject, data }: Pick<Change, 'subject' | 'data'>): string {
  return `{"subject":${JSON.stringify(subject)}${data === undefined ? '' : `,"data":${data}`}}`;
}

export class Room {
  /** Each is called when there are changes to fetch. */
  readonly watchers = new Set<() => void>();
  /** The version at which watchers were last woken. */
  announced = 0;
  readonly #clock: Clock;
  readonly #subjects = new Map<string, { entries: Map<string, PresenceEntry>; change: Change }>();
  /** The newest departure of each subject that is absent, while `#changes` holds it. */
  readonly #departures = new Map<string, Change>();
  #changes: Change[] = [];
  #version = 0;
  /** The newest departure that compaction has dropped. A watcher that has missed it needs a whole list. */
  #forgotten = 0;
  #sorted: string[] | undefined;
  #wokenAtMs = Number.NEGATIVE_INFINITY;
  #cancelWake: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get count(): number {
    return this.#subjects.size;
  }

  entriesOf(subject: string): PresenceEntry[] {
    return [...(this.#subjects.get(subject)?.entries.values() ?? [])];
  }

  set(entry: PresenceEntry): void {
    const entries = this.#subjects.get(entry.subject)?.entries ?? new Map<string, PresenceEntry>();
    this.#show(entry.subject, entries.set(entry.id, entry));
  }

  delete({ subject, id }: PresenceEntry): void {
    const entries = this.#subjects.get(subject)?.entries;
    if (entries?.delete(id)) this.#show(subject, entries);
  }

  /** Up to `limit` subjects in order, from the first one past `after`. */
  list(after: string, limit: number): Pick<Change, 'subject' | 'data'>[] {
    this.#sorted ??= [...this.#subjects.keys()].sort();
    const start = firstWhere(this.#sorted, (subject) => subject > after);
    return this.#sorted.slice(start, start + limit).flatMap((subject) => this.#subjects.get(subject)?.change ?? []);
  }

  /** The JSON of a `PresencePage` with the changes after `from`, or with the start of a whole list. */
  page(from: RoomPlace | undefined, maxBytes: number): { json: string; place: RoomPlace; more: boolean } {
    const reset = !from || Math.max(from.version, from.listedAt) < this.#forgotten;
    const place = reset ? { version: 0, listedAt: this.#version } : { ...from };
    const present: string[] = [];
    const left: string[] = [];
    let index = firstWhere(this.#changes, ({ version }) => version > place.version);
    for (let bytes = 0; index < this.#changes.length && bytes < maxBytes; index++) {
      const change = this.#changes[index];
      if (change.state === 'replaced' || (change.state === 'left' && change.version <= place.listedAt)) continue;
      const text = change.state === 'left' ? JSON.stringify(change.subject) : presentJson(change);
      (change.state === 'left' ? left : present).push(text);
      bytes += text.length;
    }
    const more = index < this.#changes.length;
    place.version = more ? this.#changes[index].version - 1 : this.#version;
    return { json: `{"reset":${reset},"more":${more},"present":[${present}],"left":[${left}]}`, place, more };
  }

  close(): void {
    this.#cancelWake?.();
  }

  /** Records a change if the subject's entries now show something else than they did. */
  #show(subject: string, entries: Map<string, PresenceEntry>): void {
    const before = this.#subjects.get(subject)?.change ?? this.#departures.get(subject);
    const state = entries.size > 0 ? 'present' : 'left';
    const data = newestData(entries.values());
    if (before?.state === state && before.data === data) return;
    if (before?.state !== state) this.#sorted = undefined;
    if (before) Object.assign(before, { state: 'replaced', data: undefined });
    const change: Change = { version: ++this.#version, subject, state, data };
    if (state === 'present') {
      this.#departures.delete(subject);
      this.#subjects.set(subject, { entries, change });
    } else {
      this.#subjects.delete(subject);
      this.#departures.set(subject, change);
    }
    if (this.#changes.push(change) > 2 * this.count + SPARE_CHANGES) this.#compact();
    if (this.watchers.size > 0) this.#cancelWake ??= this.#scheduleWake();
  }

  #compact(): void {
    this.#forgotten = this.#changes.findLast(({ state }) => state === 'left')?.version ?? this.#forgotten;
    this.#changes = this.#changes.filter(({ state }) => state === 'present');
    this.#departures.clear();
  }

  #scheduleWake(): () => void {
    const wantedMs = Math.max(MIN_WAKE_INTERVAL_MS, WAKE_MS_PER_WATCHER * this.watchers.size);
    const dueAtMs = this.#wokenAtMs + Math.min(wantedMs, MAX_WAKE_INTERVAL_MS);
    return this.#clock.after(Math.max(0, dueAtMs - this.#clock.monotonic()), () => {
      this.#cancelWake = undefined;
      this.#wokenAtMs = this.#clock.monotonic();
      this.announced = this.#version;
      for (const wake of this.watchers) wake();
    });
  }
}

/** Ids break a tie, so that every node shows the same. */
function newestData(entries: Iterable<PresenceEntry>): string | undefined {
  let newest: PresenceEntry | undefined;
  for (const entry of entries) {
    if (entry.data === undefined) continue;
    if (!newest || entry.stamp > newest.stamp || (entry.stamp === newest.stamp && entry.id > newest.id)) newest = entry;
  }
  return newest?.data;
}

/** A binary search: `holds` must be false up to some item, and true from there on. */
function firstWhere<T>(items: readonly T[], holds: (item: T) => boolean): number {
  let low = 0;
  for (let high = items.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (holds(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}
