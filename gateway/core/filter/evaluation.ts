/** What a filter sees of a message. Each part is made when it is asked for. */
import { Format, type StoredMessage } from '../../../storage/api/message.js';
import { checkJson, hasByteOrderMark, MARK_BYTES } from '../../codec/json-scan.js';
import { parseExactJson } from './exact-json.js';
import { EvaluationError, type Value } from './values.js';

const NOT_JSON = new EvaluationError('the payload is not JSON');
/** A live message may be tested by many filters, so its payload is parsed only once. */
const parsedPayloads = new WeakMap<StoredMessage, Value | EvaluationError>();

/** One run of a filter. It holds all that comes from the message, so a compiled filter keeps none of that. */
export class Evaluation {
  /** The values of the variables that loops and `cel.bind` declare, by their depth of nesting. */
  readonly locals: Value[] = [];
  #headers: Map<Value, Value> | undefined;
  #data: Value | EvaluationError | undefined;

  constructor(readonly message: StoredMessage) {}

  get headers(): Value {
    this.#headers ??= new Map(Object.entries(this.message.fields?.headers ?? {}));
    return this.#headers;
  }

  get data(): Value {
    if (this.#data === undefined) this.#data = payloadOf(this.message);
    if (this.#data instanceof EvaluationError) throw this.#data;
    return this.#data;
  }
}

function payloadOf(message: StoredMessage): Value | EvaluationError {
  let payload = parsedPayloads.get(message);
  if (payload === undefined) {
    payload = parsePayload(message);
    parsedPayloads.set(message, payload);
  }
  return payload;
}

/** A payload that was declared as JSON was checked when it was published. Any other may be JSON all the same. */
function parsePayload({ format, bytes, payloadStart, payloadEnd }: StoredMessage): Value | EvaluationError {
  if (format === Format.Json) return parseExactJson(bytes, payloadStart, payloadEnd);
  const start = hasByteOrderMark(bytes, payloadStart) ? payloadStart + MARK_BYTES : payloadStart;
  // Text that is not JSON is an everyday case here, and the error's stack would cost more than the whole filter.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    checkJson(bytes, start, payloadEnd, Infinity);
  } catch {
    return NOT_JSON;
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
  return parseExactJson(bytes, start, payloadEnd);
}
