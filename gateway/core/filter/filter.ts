/**
 * CEL filters. A filter that compiles never throws: a message on which it cannot be evaluated, or not within the
 * meter's bound, does not match.
 */

import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { Format, type StoredMessage } from '../../../storage/message.js';
import { PassingCache } from '../../../storage/passing-cache.js';
import type { Limits } from '../../config.js';
import { tooLarge } from '../errors.js';
import { type Expression, running, written } from './environment.js';
import { type JsonValue, parseExactJson } from './exact-json.js';
import { meterIsExhausted, resetMeter } from './meter.js';
import { metered } from './metered.js';

/** Says whether a message matches. If the filter cannot be evaluated on it, calls `onFailure` and returns false. */
export type Filter = (message: StoredMessage, onFailure?: () => void) => boolean;

interface Program {
  run: (variables: Variables) => unknown;
  expressions: Expression[];
}

const REMEDY = 'Write CEL over topic, key, publisher, headers, timestamp, offset and data, such as: key == "ana"';
const PROGRAMS_BYTES = 64 * 2 ** 20;
const BYTES_PER_CHARACTER = 256;
const BYTES_PER_INSTRUCTION = 100;

/**
 * A program takes hundreds of times the memory of its source. So a filter keeps only its source, and all programs
 * live here, shared and bounded: one that was pushed out is compiled again.
 */
const programs = new PassingCache<Program>({
  maxSize: PROGRAMS_BYTES,
  sizeCalculation: ({ expressions }, source) => {
    const instructions = expressions.reduce((sum, { compiled }) => sum + compiled.programSize(), 0);
    return Math.min(PROGRAMS_BYTES, source.length * BYTES_PER_CHARACTER + instructions * BYTES_PER_INSTRUCTION);
  },
});
/** A live message meets many filters, and is parsed for the first. */
const parsedPayloads = new WeakMap<StoredMessage, JsonValue>();

/** Throws `invalid_filter`, or `too_large`. */
export function compileFilter(source: string, limits: Pick<Limits, 'filterBytes'>): Filter {
  if (typeof source !== 'string' || source.trim() === '') {
    throw new TopicmuxError('invalid_filter', 'The filter is empty. Give a CEL expression, or leave it out.');
  }
  if (Buffer.byteLength(source) > limits.filterBytes) {
    throw tooLarge('The filter', limits.filterBytes, '--max-filter-size');
  }
  programOf(source);
  return (message, onFailure) => {
    const result = evaluate(programOf(source), message);
    if (result === undefined) onFailure?.();
    return result === true;
  };
}

function programOf(source: string): Program {
  let program = programs.get(source);
  if (!program) {
    program = compile(source);
    programs.admit(source, program);
  }
  return program;
}

function compile(source: string): Program {
  const text = source.replace(/^\ufeff/, '');
  try {
    const parsed = written.parse(text);
    const { valid, type, error } = parsed.check();
    if (!valid) throw error;
    if (type !== 'bool' && type !== 'dyn') throw new Error(`its type is ${type}, where true or false is needed`);
    const { source: meteredSource, expressions } = metered(parsed.ast);
    const run = running.parse(meteredSource);
    const checked = run.check();
    if (!checked.valid) throw checked.error;
    return { run, expressions };
  } catch (cause) {
    const { summary, message, range } = cause as Error & { summary?: string; range?: { start: number } };
    // The cause may repeat parts of the filter, and names only the first half of a surrogate pair.
    const [character = ''] = text.slice(range?.start);
    const reason = quote((summary ?? message).replace(/\p{Cs}/u, character))
      .slice(1, -1)
      .replaceAll('\\"', '"');
    throw new TopicmuxError('invalid_filter', `The filter is not valid: ${reason}. ${REMEDY}`);
  }
}

function evaluate({ run, expressions }: Program, message: StoredMessage): boolean | undefined {
  // A missing field is an error in CEL, and an everyday one here. Its stack would cost more than the whole filter.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  resetMeter(message.payloadEnd - message.payloadStart);
  try {
    const result = run(new Variables(message, expressions));
    return typeof result === 'boolean' && !meterIsExhausted() ? result : undefined;
  } catch {
    return undefined;
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** What a filter sees of a message. Each part is made when it is asked for. */
class Variables {
  readonly #message: StoredMessage;
  #headers: Map<string, string> | undefined;

  constructor(
    message: StoredMessage,
    readonly _expressions: Expression[],
  ) {
    this.#message = message;
  }

  get topic(): string {
    return this.#message.topic;
  }

  get key(): string | null {
    return this.#message.fields?.key ?? null;
  }

  get publisher(): string | null {
    return this.#message.fields?.publisher ?? null;
  }

  get headers(): Map<string, string> {
    this.#headers ??= new Map(Object.entries(this.#message.fields?.headers ?? {}));
    return this.#headers;
  }

  get timestamp(): bigint {
    return BigInt(Math.trunc(this.#message.timestamp));
  }

  get offset(): bigint {
    return BigInt(this.#message.offset);
  }

  get data(): JsonValue | undefined {
    const message = this.#message;
    if (message.format !== Format.Json) return undefined;
    let value = parsedPayloads.get(message);
    if (value === undefined) {
      value = parseExactJson(message.bytes, message.payloadStart, message.payloadEnd);
      parsedPayloads.set(message, value);
    }
    return value;
  }
}
