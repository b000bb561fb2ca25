import { checkNoMoreArguments, invalid } from './options.js';

/** The application's callbacks for one kind of event. */
export class Listeners<Arguments extends unknown[]> {
  readonly #all = new Set<(...values: Arguments) => void>();

  /** Returns a function that removes the listener. */
  add(listener: (...values: Arguments) => void, extra: []): () => void {
    checkNoMoreArguments(extra);
    if (typeof listener !== 'function') throw invalid('The listener must be a function.');
    this.#all.add(listener);
    return () => this.#all.delete(listener);
  }

  /** Listeners run in a microtask, so they can neither throw into the client nor call it halfway through a change. */
  call(...values: Arguments): void {
    for (const listener of this.#all) queueMicrotask(() => listener(...values));
  }
}
