/** What a structured clone cannot carry as it is: drafts, messages, errors and signals, at any depth of a value. */
import { type ErrorBody, TopicmuxError } from '../../sdk/protocol/errors.js';
import { Draft, type DraftOptions, type Format } from '../api/message.js';
import { LoggedMessage } from '../log/logged-message.js';
import { HEADER_BYTES, RecordView } from '../log/record.js';

const COLUMNS = 5;
/** The only key of a map that stands for something else. Users' JSON never becomes a map, so it cannot pass for one. */
const PACKED = 'topicmux';

/** Drafts point into the buffers that they arrived in, which hold other partitions' drafts too. */
interface PackedDrafts {
  /** Each draft's name, then its payload. */
  bytes: Buffer;
  /** For each draft: the lengths of those two, its hash, its format and whether it is refused. */
  numbers: Float64Array;
  options: Map<number, DraftOptions>;
}

function packDrafts(drafts: readonly Draft[]): PackedDrafts {
  let total = 0;
  for (const draft of drafts) total += draft.topicEnd - draft.topicStart + draft.payloadEnd - draft.payloadStart;
  const bytes = Buffer.allocUnsafe(total);
  const numbers = new Float64Array(COLUMNS * drafts.length);
  const options = new Map<number, DraftOptions>();
  let at = 0;
  for (const [index, draft] of drafts.entries()) {
    const row = COLUMNS * index;
    for (let from = draft.topicStart; from < draft.topicEnd; from++) bytes[at++] = draft.topicBytes[from];
    at += draft.payloadBytes.copy(bytes, at, draft.payloadStart, draft.payloadEnd);
    numbers[row] = draft.topicEnd - draft.topicStart;
    numbers[row + 1] = draft.payloadEnd - draft.payloadStart;
    numbers[row + 2] = draft.hash;
    numbers[row + 3] = draft.format;
    numbers[row + 4] = Number(draft.refused);
    if (draft.options) options.set(index, draft.options);
  }
  return { bytes, numbers, options };
}

function unpackDrafts({ bytes, numbers, options }: PackedDrafts): Draft[] {
  const drafts: Draft[] = [];
  for (let row = 0, at = 0; row < numbers.length; row += COLUMNS) {
    const middle = at + numbers[row];
    const end = middle + numbers[row + 1];
    const format = numbers[row + 3] as Format;
    const draft = new Draft(bytes, at, middle, bytes, middle, end, format, options.get(drafts.length));
    draft.hash = numbers[row + 2];
    draft.refused = numbers[row + 4] === 1;
    drafts.push(draft);
    at = end;
  }
  return drafts;
}

/** Stands in a structured clone for a value that would lose its class. */
interface Packed {
  packed: 'drafts' | 'message' | 'error' | 'signal';
  value?: unknown;
  partition?: number;
}

function isPlain(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

function mapValues(value: unknown, change: (inner: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((inner) => change(inner));
  if (!isPlain(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, change(inner)]));
}

/** Prepares the arguments or the result of any `Partition` method. */
export function pack(value: unknown): unknown {
  const stand = (parts: Packed): Map<string, Packed> => new Map([[PACKED, parts]]);
  if (Array.isArray(value) && value[0] instanceof Draft) return stand({ packed: 'drafts', value: packDrafts(value) });
  if (value instanceof TopicmuxError) return stand({ packed: 'error', value: value.toJSON() });
  if (value instanceof AbortSignal) return stand({ packed: 'signal' });
  if (!(value instanceof LoggedMessage)) return mapValues(value, pack);
  const record = value.bytes.subarray(value.topicStart - HEADER_BYTES, value.payloadEnd);
  return stand({ packed: 'message', value: record, partition: value.partition });
}

/** `signal` gives what takes the place of a signal: one that aborts when the caller's does. */
export function unpack(clone: unknown, signal?: () => AbortSignal | undefined): unknown {
  const parts: Packed | undefined = clone instanceof Map ? clone.get(PACKED) : undefined;
  switch (parts?.packed) {
    case 'drafts':
      return unpackDrafts(parts.value as PackedDrafts);
    case 'error':
      return TopicmuxError.fromJSON(parts.value as ErrorBody);
    case 'signal':
      return signal?.();
    case 'message':
      return new LoggedMessage(parts.partition as number, new RecordView(parts.value as Buffer));
    default:
      return mapValues(clone, (inner) => unpack(inner, signal));
  }
}
