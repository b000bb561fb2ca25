/**
 * What tenants with quotas store in each partition. This thread's own partitions push their figures, and those of other
 * threads or nodes come with each turn. A partition reads here what it needs to apply a quota, and never reaches into
 * another. The board holds only the tenants that have written lately.
 *
 * Invariant: quotas are exact. A partition pushes each change as it stages it. One that has failed counts as it last
 * was, so that the healthy ones go on taking writes. Beside other holders, this one may let the total grow up to a
 * ceiling, which gives it its part of the tenant's room. Past that it takes a turn: see `QuotaTurns`.
 */
import { LRUCache } from 'lru-cache';
import type { Usage } from '../../api/partition.js';
import type { AskForTurn, Ceiling, RoomHolder, StorageLimits, Usages } from '../../api/quota-turns.js';

const MAX_TENANTS = 16_384;
const NOTHING: Usage = { topics: 0, storedBytes: 0 };

interface Row {
  byPartition: Usage[];
  /** The sum of those. */
  total: Usage;
  /** Whether this thread's partitions have answered the first request. */
  complete: boolean;
  ceiling: Ceiling | undefined;
}

export class UsageBoard implements RoomHolder {
  readonly #rows = new LRUCache<number, Row>({ maxSize: MAX_TENANTS, sizeCalculation: () => 1 });
  /** The partitions that take writes in this thread. */
  readonly #own = new Set<number>();
  /** The work that waits for a turn, by ticket. */
  readonly #waiting = new Map<number, (elsewhere: Usages) => Promise<unknown>>();
  readonly #request: (tenant: number) => Promise<unknown>;
  readonly #askForTurn: AskForTurn | undefined;
  readonly #required: readonly number[];
  #lastTicket = 0;

  /**
   * `request` asks every partition to push a tenant's usage, and never rejects. A lone holder needs no turns.
   * `required` lists the partitions that a turn may leave out, and that must not count as empty then.
   */
  constructor(request: (tenant: number) => Promise<unknown>, askForTurn?: AskForTurn, required: number[] = []) {
    this.#required = required;
    this.#request = request;
    this.#askForTurn = askForTurn;
  }

  tenants(): number[] {
    return [...this.#rows.keys()];
  }

  /** The room was divided for the partitions that each holder had, so a change gives it up. */
  setOwn(partition: number, own: boolean): void {
    if (own === this.#own.has(partition)) return;
    if (own) this.#own.add(partition);
    else this.#own.delete(partition);
    for (const row of this.#rows.values()) row.ceiling = undefined;
  }

  /** Whether a write can be judged without `settled`. If there is a ceiling, `fits` is given the room below it. */
  canJudge(tenant: number, limits: StorageLimits, fits: (room: Usage) => boolean): boolean {
    const row = this.#rows.get(tenant);
    if (!row?.complete) return false;
    if (!this.#askForTurn) return true;
    const { ceiling, total } = row;
    if (!ceiling || ceiling.maxTopics !== limits.maxTopics || ceiling.maxStoredBytes !== limits.maxStoredBytes)
      return false;
    return fits({ topics: ceiling.topics - total.topics, storedBytes: ceiling.storedBytes - total.storedBytes });
  }

  /** Runs `work` while `outside` is exact. The tenant's writes at other holders wait for it, so it must be short. */
  settled<T>(tenant: number, work: () => T | Promise<T>): Promise<T> {
    const run = async (elsewhere: Usages): Promise<T> => {
      this.#learn(await this.#completeRow(tenant), elsewhere, undefined);
      return work();
    };
    const askForTurn = this.#askForTurn;
    if (!askForTurn) return run(new Map());
    const ticket = ++this.#lastTicket;
    return new Promise((resolve, reject) => {
      this.#waiting.set(ticket, (elsewhere) => run(elsewhere).then(resolve, reject));
      askForTurn(tenant, ticket)
        .catch(reject)
        .finally(() => this.#waiting.delete(ticket));
    });
  }

  async yieldRoom(tenant: number): Promise<Usages> {
    const row = await this.#completeRow(tenant);
    row.ceiling = undefined;
    return new Map(Array.from(this.#own, (partition) => [partition, row.byPartition[partition] ?? NOTHING]));
  }

  /** A node asks again if it hears nothing of its turn, so the work may be done already. */
  async runTurn(tenant: number, ticket: number, elsewhere: Usages): Promise<Usages> {
    const work = this.#waiting.get(ticket);
    this.#waiting.delete(ticket);
    await work?.(elsewhere);
    return this.yieldRoom(tenant);
  }

  setCeiling(tenant: number, ceiling: Ceiling, all: Usages): void {
    const row = this.#rows.peek(tenant);
    if (row) this.#learn(row, all, ceiling);
  }

  push(partition: number, tenant: number, usage: Usage): void {
    const row = this.#rows.peek(tenant);
    if (!row || !this.#own.has(partition)) return;
    record(row, partition, usage);
    const { total, ceiling } = row;
    if (!ceiling || (total.topics <= ceiling.topics && total.storedBytes <= ceiling.storedBytes)) return;
    // No quota stops a dead letter, but it takes room that the other holders count on. A turn divides what is left.
    row.ceiling = undefined;
    this.settled(tenant, () => {}).catch(() => {});
  }

  /** Undefined if a required partition has never been heard from. */
  outside(partition: number, tenant: number): Usage | undefined {
    const row = this.#rows.peek(tenant);
    if (!row) return NOTHING;
    if (this.#required.some((each) => !row.byPartition[each] && !this.#own.has(each))) return undefined;
    const own = row.byPartition[partition] ?? NOTHING;
    return { topics: row.total.topics - own.topics, storedBytes: row.total.storedBytes - own.storedBytes };
  }

  #learn(row: Row, usages: Usages, ceiling: Ceiling | undefined): void {
    for (const [partition, usage] of usages) if (!this.#own.has(partition)) record(row, partition, usage);
    row.ceiling = ceiling;
  }

  async #completeRow(tenant: number): Promise<Row> {
    let row = this.#rows.get(tenant);
    while (!row?.complete) {
      row ??= { byPartition: [], total: { ...NOTHING }, complete: false, ceiling: undefined };
      this.#rows.set(tenant, row);
      await this.#request(tenant);
      row.complete = true;
      row = this.#rows.get(tenant);
    }
    return row;
  }
}

function record({ byPartition, total }: Row, partition: number, { topics, storedBytes }: Usage): void {
  const before = byPartition[partition] ?? NOTHING;
  total.topics += topics - before.topics;
  total.storedBytes += storedBytes - before.storedBytes;
  byPartition[partition] = { topics, storedBytes };
}
