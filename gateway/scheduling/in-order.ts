/** Runs asynchronous work one piece at a time for each key, in the order given. An idle key takes no memory. */
export class InOrder {
  readonly #last = new Map<string, Promise<void>>();

  run<T>(key: string, work: () => Promise<T>): Promise<T> {
    const result = (this.#last.get(key) ?? Promise.resolve()).then(work);
    const forget = (): void => {
      if (this.#last.get(key) === settled) this.#last.delete(key);
    };
    const settled = result.then(forget, forget);
    this.#last.set(key, settled);
    return result;
  }
}
