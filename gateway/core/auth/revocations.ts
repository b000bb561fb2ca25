/**
 * Tells credentials in use when a fact that they depend on has changed. Nothing is kept for a credential that no
 * socket, stream or request is watching.
 */
import type { Control, FactKey } from '../../../storage/api/control.js';
import { KEYS, REVOCATIONS, TENANTS } from '../control/facts.js';

function addressOf({ space, tenant, key }: FactKey): string {
  return `${space}/${tenant}/${key}`;
}

export class Revocations {
  /** Rises with each durable change that could end a credential. One that was checked at this count is still good. */
  count = 0;
  readonly #watchers = new Map<string, Set<() => void>>();

  /** It watches `control` for as long as that is open. */
  constructor(control: Control) {
    control.watch({
      changed: (change) => {
        const removed = change.value === undefined;
        if (removed ? !KEYS.has(change) && !TENANTS.has(change) : !REVOCATIONS.has(change)) return;
        this.count++;
        for (const check of [...(this.#watchers.get(addressOf(change)) ?? [])]) check();
      },
      reset: () => {
        // Any change may have gone unreported.
        this.count++;
        for (const check of new Set([...this.#watchers.values()].flatMap((checks) => [...checks]))) check();
      },
    });
  }

  /** Calls `check` when one of the facts changes, until the returned function is called. */
  watch(facts: readonly FactKey[], check: () => void): () => void {
    const addresses = facts.map(addressOf);
    for (const address of addresses) {
      this.#watchers.set(address, (this.#watchers.get(address) ?? new Set<() => void>()).add(check));
    }
    return () => {
      for (const address of addresses) {
        const watchers = this.#watchers.get(address);
        if (watchers?.delete(check) && watchers.size === 0) this.#watchers.delete(address);
      }
    };
  }
}
