import { sleep, systemClock } from './clock.js';

const FINISH_MS = 1500;

/** The calls that an owner has accepted, so that it can answer them before it hands over. */
export class InFlight {
  #count = 0;
  #idle: AbortController | undefined;

  track<T>(call: Promise<T>): Promise<T> {
    const ended = (): void => {
      if (--this.#count === 0) this.#idle?.abort();
    };
    this.#count++;
    call.then(ended, ended);
    return call;
  }

  /** Does not wait long: a call that is still running then fails, and its caller tries again. */
  async finished(): Promise<void> {
    this.#idle = new AbortController();
    if (this.#count > 0) await sleep(systemClock, FINISH_MS, this.#idle.signal);
  }
}
