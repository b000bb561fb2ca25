/** What the callers of the control partition and of a data partition share: calls in flight, and erasures. */
import { Markers } from './erasure.js';
import { type Call, Histories, type Model } from './histories.js';
import type { Machine } from './machine.js';
import type { Random } from './random.js';

export interface Scene {
  machine: Machine;
  random: Random;
  trace(line: string): void;
  counters: { acknowledged: number; erasures: number };
}

export abstract class Client<M extends Model<M>> {
  readonly histories: Histories<M>;
  protected readonly scene: Scene;
  protected calls: Call<M>[] = [];
  /** Orders the starts and ends of calls. */
  protected events = 0;
  readonly #folder: string;
  readonly #markers: Markers;
  #inFlight: Promise<unknown>[] = [];

  constructor(scene: Scene, folder: string, model: M) {
    this.scene = scene;
    this.histories = new Histories(model);
    this.#folder = folder;
    this.#markers = new Markers(folder);
  }

  /** Call it whenever the clock has moved. */
  age() {
    for (const model of this.histories.states) model.age(this.scene.machine.clock.now());
  }

  /** Waits for the round's calls, and finds the histories that explain them. Resolves with whether any failed. */
  async endRound() {
    await this.scene.machine.finish(Promise.all(this.#inFlight), `A call to ${this.#folder}`);
    const { calls } = this;
    this.explain();
    this.calls = [];
    this.#inFlight = [];
    return calls.some(({ failed }) => failed);
  }

  /** Returns the check that all which is dead by now has left the disk. */
  condemn() {
    const check = this.#markers.condemn(this.histories.states);
    return () => {
      this.scene.counters.erasures++;
      check(this.scene.machine.disk);
    };
  }

  /** Call it between rounds. It runs on through later ones, and resolves with whether it succeeded. */
  async erase(withinMs: number) {
    const { machine, trace } = this.scene;
    const { disk, store } = machine;
    const check = this.condemn();
    trace(`${this.#folder} erase within ${withinMs}`);
    try {
      await this.target().erase(machine.clock.now() + withinMs);
    } catch (error) {
      if (store === machine.store && !machine.closing) machine.excuse(error, 'Erasing');
      return false;
    }
    trace(`${this.#folder} erased`);
    if (!disk.crashed) machine.guard(check);
    return true;
  }

  abstract audit(): Promise<void>;

  protected abstract target(): { erase(deadlineMs: number): Promise<void> };

  protected explain() {
    this.histories.advance(this.calls);
  }

  protected write<T>(
    request: object,
    ordered: boolean,
    send: () => Promise<T>,
    apply: (model: M, answer: T | undefined, way: number) => void,
    ways = 1,
  ) {
    const { machine, trace, counters } = this.scene;
    const text = JSON.stringify(request).replace(/\.{9,}/g, (dots) => `+${dots.length}`);
    const call: Call<M> = {
      ordered,
      startedAt: ++this.events,
      endedAt: Infinity,
      failed: true,
      ways,
      apply: (model, way) => apply(model, undefined, way),
    };
    trace(`${this.#folder} #${call.startedAt} ${text}`);
    this.#markers.sent(text);
    this.calls.push(call);
    const ended = (outcome: string) => {
      call.endedAt = ++this.events;
      trace(`${this.#folder} #${call.startedAt} ${outcome}`);
    };
    const answered = (answer: T) => {
      ended(`answered ${JSON.stringify(answer, (_, value) => (ArrayBuffer.isView(value) ? String(value) : value))}`);
      counters.acknowledged++;
      call.failed = false;
      call.apply = (model, way) => apply(model, answer, way);
      return true;
    };
    const failed = (error: unknown) => {
      ended(`failed: ${error}`);
      machine.excuse(error, text);
      return false;
    };
    return this.track(send().then(answered, failed));
  }

  protected track<T>(work: Promise<T>) {
    this.#inFlight.push(work);
    return work;
  }
}
