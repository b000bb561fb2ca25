/** What the old folder's control partition recorded after the backup, beside the restored one that lacks it. */
import type { FactChange } from '../../../../storage/api/control.js';
import type { RestoredStore } from '../../../../storage/tools/index.js';
import { COUNTERS, type FactSpace, NO_TENANT, TENANTS } from '../../../core/control/facts.js';

export type Fact<T> = FactChange & { value: T };

export class History {
  readonly restored: RestoredStore;
  /** The number of the last event that the backup holds. */
  readonly lastEvent: number;
  readonly #facts: FactChange[];

  constructor(restored: RestoredStore, facts: FactChange[], lastEvent: number) {
    this.restored = restored;
    this.#facts = facts;
    this.lastEvent = lastEvent;
  }

  /** The facts of no tenant, and of those that the backup has. Of a later tenant there is nothing to remove. */
  facts<T>(space: FactSpace<T>): Fact<T>[] {
    const { control } = this.restored;
    const isKnown = (tenant: number): boolean => tenant === NO_TENANT || TENANTS.get(control, tenant, '') !== undefined;
    return this.#facts.filter((fact): fact is Fact<T> => space.has(fact) && isKnown(fact.tenant));
  }

  /** The same for a space that is kept by event number. A receipt of an earlier event may have changed since. */
  events<T>(space: FactSpace<T>): Fact<T>[] {
    return this.facts(space).filter(({ key }) => Number(key) > this.lastEvent);
  }

  /** Brings counters up to the old folder's. */
  raise(isWanted: (counter: Fact<number>) => boolean): FactChange[] {
    const { control } = this.restored;
    return this.facts(COUNTERS).filter(
      (counter) => isWanted(counter) && counter.value > (COUNTERS.get(control, counter.tenant, counter.key) ?? 0),
    );
  }
}
