/**
 * Every state that the answers so far allow. A call that failed may or may not have taken effect, and calls that
 * overlapped may have done so in either order, so there can be several until a read tells them apart. None is a fault.
 */
import { demand, Violation } from './violation.js';

export interface Model<Self> {
  clone(): Self;
  /** Equal for states that differ only in their doubts. It holds every marker that the store may keep. */
  fingerprint(): string;
  absorb(other: Self): void;
  age(now: number): void;
}

export interface Call<M> {
  /** Ordered calls take effect in the order in which they were made. */
  ordered: boolean;
  /** Counted in events of the simulation. */
  startedAt: number;
  endedAt: number;
  failed: boolean;
  /** Changes the model, and throws a `Violation` if the call's answer does not fit it. */
  apply(model: M, way: number): void;
  /** In how many ways it may have gone, where the model cannot tell which. */
  ways?: number;
}

/** The state before a round's calls, and after each of those that took effect. */
export type Path<M> = { model: M; call?: Call<M> }[];

const MAX_STATES = 20_000;

export class Histories<M extends Model<M>> {
  states: M[];

  constructor(first: M) {
    this.states = [first];
  }

  /** Keeps the states that pass the check, which may also teach them what it saw. */
  narrow(check: (model: M) => void) {
    this.#keep(
      this.states.map((model) => [{ model }]),
      ([{ model }]) => check(model),
    );
  }

  /** Moves on by the calls, which have all ended. `check` judges what was read while they ran. */
  advance(calls: Call<M>[], check: (path: Path<M>) => void = () => {}) {
    const paths: Path<M>[] = [];
    const violations: Violation[] = [];
    const explore = (path: Path<M>, left: Call<M>[], lost: Call<M>[]) => {
      if (left.length === 0) paths.push(path);
      for (const call of left) {
        const mustFollow = (other: Call<M>) =>
          other.endedAt < call.startedAt || (other.ordered && call.ordered && other.startedAt < call.startedAt);
        if (left.some(mustFollow)) continue;
        const rest = left.filter((other) => other !== call);
        if (call.failed) explore(path, rest, [...lost, call]);
        for (let way = 0; way < (call.ways ?? 1); way++)
          attempt(violations, () => {
            const overtook = call.ordered && lost.some(({ ordered, endedAt }) => ordered && endedAt > call.startedAt);
            demand(!overtook, () => 'A write took effect although an earlier one, still unanswered, was lost');
            const model = path[path.length - 1].model.clone();
            call.apply(model, way);
            explore([...path, { model, call }], rest, lost);
          });
      }
    };
    for (const model of this.states) explore([{ model }], calls, []);
    this.#keep(paths, check, violations);
  }

  #keep(paths: Path<M>[], check: (path: Path<M>) => void, violations: Violation[] = []) {
    const models = paths
      .filter((path) => attempt(violations, () => check(path)))
      .map((path) => path[path.length - 1].model);
    demand(models.length > 0, () => [...new Set(violations.map(({ message }) => message))].join('\n  or else: '));
    const distinct = new Map<string, M>();
    for (const model of models) {
      const key = models.length > 1 ? model.fingerprint() : '';
      if (distinct.has(key)) distinct.get(key)?.absorb(model);
      else distinct.set(key, model);
    }
    if (distinct.size > MAX_STATES) throw new Error('The simulator has too many histories to follow');
    this.states = [...distinct.values()];
  }
}

function attempt(violations: Violation[], work: () => void) {
  try {
    work();
    return true;
  } catch (error) {
    if (!(error instanceof Violation)) throw error;
    violations.push(error);
    return false;
  }
}
