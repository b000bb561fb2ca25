/**
 * CEL filters. A filter that compiles never throws: a message on which it cannot be evaluated, or not within the
 * meter's bound, does not match.
 */
import { LRUCache } from 'lru-cache';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { Format, type StoredMessage } from '../../../storage/message.js';
import type { Limits } from '../../config.js';
import { tooLarge } from '../errors.js';
import { type Expression, running, written } from './environment.js';
import { type JsonValue, parseExactJson } from './exact-json.js';
import { meterIsExhausted, resetMeter } from './meter.js';
import { metered } from './metered.js';

export type Filter = (message: StoredMessage) => boolean;

/** Subscribers with the same filter share its program. */
const compiled = new LRUCache<string, Filter>({ maxSize: 2 ** 16, sizeCalculation: (_, source) => source.length + 64 });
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
  const filter = compiled.get(source) ?? compile(source);
  compiled.set(source, filter);
  return filter;
}

function compile(source: string): Filter {
  try {
    const parsed = written.parse(source);
    const { valid, type, error } = parsed.check();
    if (!valid) throw error;
    if (type !== 'bool' && type !== 'dyn') throw new Error(`it gives a ${type}, where true or false is needed`);
    const { source: meteredSource, expressions } = metered(parsed.ast);
    const program = running.parse(meteredSource);
    const checked = program.check();
    if (!checked.valid) throw checked.error;
    return (message) => evaluate(program, new Variables(message, expressions));
  } catch (cause) {
    const { summary, message } = cause as Error & { summary?: string };
    throw new TopicmuxError(
      'invalid_filter',
      `The filter is not valid: ${quote(summary ?? message)
        .slice(1, -1)
        .replaceAll(
          '\\"',
          '"',
        )}. Write CEL over topic, key, publisher, headers, timestamp, offset and data, such as: headers.type == "paid"`,
    );
  }
}

function evaluate(program: (variables: Variables) => unknown, variables: Variables): boolean {
  // A missing field is an error in CEL, and an everyday one here. Its stack would cost more than the whole filter.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  resetMeter();
  try {
    return program(variables) === true && !meterIsExhausted();
  } catch {
    return false;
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
