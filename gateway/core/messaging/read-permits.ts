/**
 * Bounds how many reads of the log each tenant has under way. So ten thousand replays hold a few pages in memory,
 * and stand in line behind each other instead of in front of another tenant's read.
 */
const READS_PER_TENANT = 8;

export class ReadPermits {
  readonly #tenants = new Map<number, { running: number; waiting: Set<() => void> }>();

  async run<T>(tenant: number, read: () => Promise<T>): Promise<T> {
    const own = this.#tenants.get(tenant) ?? { running: 0, waiting: new Set() };
    this.#tenants.set(tenant, own);
    if (own.running < READS_PER_TENANT) own.running++;
    else await new Promise<void>((resolve) => own.waiting.add(resolve));
    try {
      return await read();
    } finally {
      const [next] = own.waiting;
      if (next) {
        own.waiting.delete(next);
        next();
      } else if (--own.running === 0) this.#tenants.delete(tenant);
    }
  }
}
