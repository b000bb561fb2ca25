/**
 * CEL filters. A filter's result depends on its source and the message alone. One that compiles never throws: a message
 * on which it cannot be evaluated, or not within the meter's bound, does not match.
 */

import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import { PassingCache } from '../../../storage/api/passing-cache.js';
import type { Limits } from '../api/config.js';
import { tooLarge } from '../api/errors.js';
import { compile, type Program } from './compiler.js';
import { Evaluation } from './evaluation.js';
import { MAX_STEPS, resetMeter } from './meter.js';

/** Says whether a message matches. If the filter cannot be evaluated on it, calls `onFailure` and returns false. */
export type Filter = (message: StoredMessage, onFailure?: () => void) => boolean;

const REMEDY =
  'Write CEL over topic, key, publisher, headers, timestamp, offset, replaces, original and data, such as: key == "ana"';
const PROGRAMS_BYTES = 64 * 2 ** 20;
/** Enough for about six comparisons. */
const SMALL_PROGRAM_BYTES = 16 * 1024;

/**
 * A program can take hundreds of times the memory of its source. So large programs live only here, shared and bounded,
 * and one that was pushed out is compiled again. A filter keeps a small program itself, so that its cost for each
 * message does not depend on how many other filters there are.
 */
const programs = new PassingCache<Program>({
  maxSize: PROGRAMS_BYTES,
  sizeCalculation: ({ bytes }) => Math.min(PROGRAMS_BYTES, bytes),
});

/** Takes a filter that a client gives. Throws `invalid_filter`, or `too_large`. */
export function compileFilter(source: string, limits: Pick<Limits, 'filterBytes'>): Filter {
  if (typeof source !== 'string' || source.trim() === '') {
    throw new TopicmuxError('invalid_filter', 'The filter is empty. Give a CEL expression, or leave it out.');
  }
  if (Buffer.byteLength(source) > limits.filterBytes) {
    throw tooLarge('The filter', limits.filterBytes, '--max-filter-size');
  }
  const { fault } = programOf(source);
  if (fault !== undefined) throw invalidFilter(fault);
  return storedFilter(source);
}

/** Takes a filter that was accepted before, perhaps under other limits and checks. It is not judged again. */
export function storedFilter(source: string): Filter {
  let kept: Program | undefined;
  return (message, onFailure) => {
    const program = kept ?? programOf(source);
    if (program.bytes <= SMALL_PROGRAM_BYTES) kept = program;
    const result = evaluate(program, message);
    if (result === undefined) onFailure?.();
    return result === true;
  };
}

function programOf(source: string): Program {
  let program = programs.get(source);
  if (!program) {
    program = compileOrRefuse(source.replace(/^\ufeff/, ''));
    programs.admit(source, program);
  }
  return program;
}

function compileOrRefuse(text: string): Program {
  try {
    return compile(text);
  } catch (cause) {
    const { summary, message, range } = cause as Error & { summary?: string; range?: { start: number } };
    // The cause may repeat parts of the filter, and names only the first half of a surrogate pair.
    const [character = ''] = text.slice(range?.start);
    const reason = quote((summary ?? message).replace(/\p{Cs}/u, character));
    throw invalidFilter(reason.slice(1, -1).replaceAll('\\"', '"'));
  }
}

function invalidFilter(reason: string): TopicmuxError {
  return new TopicmuxError('invalid_filter', `The filter is not valid: ${reason}. ${REMEDY}`);
}

function evaluate({ root }: Program, message: StoredMessage): boolean | undefined {
  resetMeter(MAX_STEPS, message.payloadEnd - message.payloadStart);
  try {
    const result = root.run(new Evaluation(message));
    return typeof result === 'boolean' ? result : undefined;
  } catch {
    return undefined;
  }
}
