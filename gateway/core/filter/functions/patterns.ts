/** `matches`. It uses RE2, whose time is linear, and takes only a constant pattern, which is compiled just once. */
import { RE2JS } from 're2js';
import { quote } from '../../../../sdk/protocol/errors.js';
import { spendOnSearch } from '../meter.js';
import { BOOL, STRING } from '../types.js';
import { type Argument, type Overload, overload } from './overload.js';

/** The limit on the size of all the regular expressions of one filter together. */
const MAX_INSTRUCTIONS = 5000;

/** The regular expressions of one filter. */
export class Patterns {
  instructions = 0;
  #estimatedInstructions = 0;

  /** Makes the overload of `matches` for one pattern. Throws an `Error` that says what is wrong with it. */
  compile({ constant: pattern }: Argument): Overload {
    if (typeof pattern !== 'string') throw new Error('"matches" takes its regular expression as a string in quotes');
    this.#estimatedInstructions += estimateInstructions(pattern);
    if (this.#estimatedInstructions > MAX_INSTRUCTIONS) {
      throw new Error(`the regular expression ${quote(pattern)} is too large`);
    }
    const compiled = RE2JS.compile(pattern);
    this.instructions += compiled.programSize();
    return overload('matches', [STRING, STRING], BOOL, (text: string) => {
      spendOnSearch(((text.length + 1) * (compiled.programSize() + 16)) / 8);
      // Unlike `test`, a matcher builds no automaton that would outlive the call.
      return compiled.matcher(text).find();
    });
  }
}

/** Bounds the size of a program before any time is spent on compiling it. A repeated group is taken to be the whole. */
function estimateInstructions(pattern: string): number {
  let size = pattern.length;
  let copies = 1;
  for (const [, group, least, most] of pattern.matchAll(/(\)|\\E)?\{(\d+)(?:,(\d*))?\}/g)) {
    const count = Math.max(1, Number(least), Number(most ?? 0));
    if (group) copies *= count;
    else size += count;
  }
  return size * copies;
}
