/** Drafts for the link. They point into the buffers that they arrived in, which hold other partitions' drafts too. */
import { Draft, type DraftOptions, type Format } from '../../storage/message.js';

const COLUMNS = 5;

export interface PackedDrafts {
  /** Each draft's name, then its payload. */
  bytes: Buffer;
  /** For each draft: the lengths of those two, its hash, its format and whether it is refused. */
  numbers: Float64Array;
  options: Map<number, DraftOptions>;
}

export function packDrafts(drafts: readonly Draft[]): PackedDrafts {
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

export function unpackDrafts({ bytes, numbers, options }: PackedDrafts): Draft[] {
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
