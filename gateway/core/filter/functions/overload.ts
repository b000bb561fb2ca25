/** An overload is one form of a function or an operator: the kinds that it takes, what it gives, and its code. */
import type { Type } from '../types.js';
import type { Value } from '../values.js';

/** What is known of an argument when a filter is given. */
export interface Argument {
  type: Type;
  /** Its value, if that is the same for every message. */
  constant?: Value;
}

export interface Overload {
  /** A method's name begins with a dot, and its receiver is its first argument. */
  name: string;
  /** The kinds that each argument may have. */
  parameters: number[];
  /** A kind, or how the type follows from those of the arguments. */
  result: number | ((...types: Type[]) => Type);
  /** The caller has paid for reading each argument once. `run` spends on the meter before any work beyond that. */
  run: (...values: never[]) => Value;
  /** Throws an `EvaluationError` if these arguments make the call pointless for every message. */
  check?: (...args: Argument[]) => void;
}

export function overload(
  name: string,
  parameters: number[],
  result: Overload['result'],
  run: Overload['run'],
  check?: Overload['check'],
): Overload {
  return { name, parameters, result, run, check };
}
