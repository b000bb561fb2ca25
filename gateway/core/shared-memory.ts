/** Memory that tenants share. One is over its share when it holds more than is still free, so some is always left. */
export class SharedMemory {
  readonly #bytesByTenant = new Map<number, number>();
  #freeBytes: number;

  constructor(bytes: number) {
    this.#freeBytes = bytes;
  }

  /** A negative amount gives memory back. */
  count(tenant: number, bytes: number): void {
    const held = (this.#bytesByTenant.get(tenant) ?? 0) + bytes;
    if (held === 0) this.#bytesByTenant.delete(tenant);
    else this.#bytesByTenant.set(tenant, held);
    this.#freeBytes -= bytes;
  }

  isOverShare(tenant: number): boolean {
    return (this.#bytesByTenant.get(tenant) ?? 0) > this.#freeBytes;
  }
}
