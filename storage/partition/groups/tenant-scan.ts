/**
 * The scan of a group over all tenants. It delivers nothing itself: it makes topics ready, and pulls take those tenant
 * by tenant. So it can run ahead to the end of the log, and finds a new job at once.
 *
 * A tenant that has more than its share waiting is *left behind*. The scan notes where, and from then on passes that
 * tenant's records without reading them. The tenant is read from its own position as its topics are taken, until it
 * has caught up. A backlog of any size thus costs one number, and a tenant with nothing to do costs nothing.
 *
 * Invariant: a tenant's position passes a message only by noting it in an unfinished topic, or because the group does
 * not want it. That position is never beyond the scan's.
 */
import { isOlderImport, type StoredMessage } from '../../api/message.js';
import { READ_SLICE_MS } from '../../api/scheduler.js';
import type { Uses } from '../../engine/parts.js';
import type { ManyReader } from '../read/many-reader.js';
import type { Arrivals } from './arrivals.js';
import type { LoadedGroup } from './loaded-group.js';

export interface ScanParts extends Uses<'log' | 'flow'> {
  many: ManyReader;
  arrivals: Arrivals;
  /** How many more topics the group may leave unfinished. */
  room(group: LoadedGroup): number;
}

/** A tenant is left behind when its ready topics and its messages in one slice of the scan come to this many. */
const SHARE = 256;
const SLICE = { limit: 512, maxBytes: 2 ** 20 };

/** A group that has caught up need not read what others have written since. Returns whether it is one. */
export async function skipToEnd({ log, flow }: ScanParts, group: LoadedGroup): Promise<boolean> {
  if (!group.caughtUp || group.progress.position >= log.sequence) return group.caughtUp;
  // This runs in a new turn of the event loop, by when `Arrivals` has heard of every durable commit.
  return flow.read(group.spec.tenant, () => {
    if (group.caughtUp) group.progress.position = log.sequence;
    return group.caughtUp;
  });
}

export class TenantScan {
  readonly #parts: ScanParts;
  readonly #group: LoadedGroup;

  constructor(parts: ScanParts, group: LoadedGroup) {
    this.#parts = parts;
    this.#group = group;
  }

  /** The tenant that is next to be read from its own position, if any is short of ready topics and may have more. */
  get nextBehind(): number | undefined {
    const { ledger, ready } = this.#group.progress;
    const room = this.#parts.room(this.#group);
    for (const tenant of ledger.behind.keys()) {
      if (ready.countOf(tenant) < SHARE && this.#group.mayOpen(tenant, room)) return tenant;
    }
    return undefined;
  }

  /** Moves the scan towards the end of the log, by at most so many reads. */
  async advance(reads: number): Promise<void> {
    const { log, many, arrivals } = this.#parts;
    const group = this.#group;
    const { progress, spec } = group;
    const { behind } = progress.ledger;
    if (await skipToEnd(this.#parts, group)) return;
    for (let count = 0; count < reads && progress.position < log.sequence; count++) {
      const request = { tenant: spec.tenant, topics: spec.topics, after: progress.position, ...SLICE };
      const slice = await many.readTenants(request, behind);
      if (!group.follows(spec)) return;
      const passed = new Map<number, number>();
      const stoppedAt = this.#pass(slice.messages, (message) => {
        const { tenant, sequence } = message;
        if (behind.has(tenant)) return true;
        const count = passed.get(tenant) ?? progress.ready.countOf(tenant);
        passed.set(tenant, count + 1);
        if (count >= SHARE || !this.#note(message)) progress.ledger.setBehind(tenant, sequence - 1);
        return true;
      });
      progress.position = stoppedAt ?? slice.position;
    }
    if (progress.position >= log.sequence) arrivals.setCaughtUp(group, true);
  }

  /** Reads one slice for the next tenant that was left behind. */
  async catchUp(): Promise<void> {
    const { many, arrivals } = this.#parts;
    const group = this.#group;
    const { progress, spec } = group;
    const { ledger } = progress;
    const tenant = this.nextBehind;
    if (tenant === undefined) return;
    const after = ledger.behind.get(tenant) as number;
    // It goes to the back first, so that a tenant whose records are damaged does not hold up the others.
    ledger.setBehind(tenant, after);
    const slice = await many.read({ tenant, topics: spec.topics, after, ...SLICE });
    if (!group.follows(spec) || !ledger.behind.has(tenant)) return;
    const noted = (message: StoredMessage): boolean => message.sequence <= progress.position && this.#note(message);
    const position = this.#pass(slice.messages, noted) ?? slice.position;
    if (position < progress.position) return ledger.setBehind(tenant, position);
    ledger.setBehind(tenant, undefined);
    // `Arrivals` has not been listening for this tenant.
    arrivals.setCaughtUp(group, false);
  }

  /** Visits messages until `visit` or the time refuses one, and then returns the position just before it. */
  #pass(messages: StoredMessage[], visit: (message: StoredMessage) => boolean): number | undefined {
    const group = this.#group;
    const endMs = group.filterMs + READ_SLICE_MS;
    const refused = messages.find((message) => group.filterMs > endMs || !visit(message));
    return refused && refused.sequence - 1;
  }

  /** False means that the message's topic is new to the group, and its tenant has no room for another. */
  #note(message: StoredMessage): boolean {
    const { progress, filter, spec } = this.#group;
    const { tenant, topicId, sequence } = message;
    if (isOlderImport(message, spec.since)) return true;
    if (filter && !filter(message, () => progress.countFilterFailure())) return true;
    const known = progress.ledger.topics.get(topicId);
    if (known) known.last = sequence;
    else if (!this.#group.mayOpen(tenant, this.#parts.room(this.#group))) return false;
    else progress.schedule(progress.open(topicId, sequence, tenant));
    return true;
  }
}
