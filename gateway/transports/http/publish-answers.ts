/** The JSON that answers a publish. A batch's is written as bytes, since strings would cost as much as storing it. */
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { formatGeneration } from '../../../sdk/protocol/names.js';
import type { Draft } from '../../../storage/api/message.js';
import { Byte } from '../../codec/json-scan.js';
import type { Caller } from '../../core/api/caller.js';
import type { Acknowledgements } from '../../core/api/messaging.js';
import type { RequestTrace } from '../../core/api/request-trace.js';
import type { Scheduler } from '../../scheduling/scheduler.js';

const RESULTS_BETWEEN_CHECKS = 1024;
/** The most that an acknowledgement takes beside its topic's name, with the comma or the ending that follows it. */
const ACKNOWLEDGEMENT_BYTES = 128;

/** The answer for a draft that was not refused. */
export function acknowledgement(topic: string, acks: Acknowledgements, index: number): string {
  const scheduled = acks.scheduled?.get(index);
  if (scheduled) return JSON.stringify({ topic, ...scheduled });
  const generation = formatGeneration(acks.partitions[index], acks.topicIds[index]);
  const rest = `"offset":${acks.offsets[index]},"generation":"${generation}","duplicate":${acks.duplicates[index] === 1}`;
  return `{"topic":${JSON.stringify(topic)},${rest}}`;
}

export async function batchAnswer(
  scheduler: Scheduler,
  caller: Caller,
  drafts: Draft[],
  acks: Acknowledgements,
  trace: RequestTrace,
): Promise<Buffer> {
  const answer = new AnswerBuffer(drafts.length * ACKNOWLEDGEMENT_BYTES);
  const failures = new Map<TopicmuxError, string>();
  answer.text('{"results":[');
  for (let index = 0; index < drafts.length; index++) {
    if (index % RESULTS_BETWEEN_CHECKS === RESULTS_BETWEEN_CHECKS - 1 && scheduler.turnIsOver())
      await scheduler.takeTurn(caller);
    const error = acks.errors.size > 0 ? acks.errors.get(index) : undefined;
    const comma = index > 0 ? ',' : '';
    if (error) {
      if (!failures.has(error)) failures.set(error, JSON.stringify({ error: trace.explain(error) }));
      answer.text(comma + failures.get(error));
    } else if (acks.scheduled?.has(index)) answer.text(comma + acknowledgement(drafts[index].topic, acks, index));
    else answer.stored(drafts[index], acks, index);
  }
  answer.text(`],"failed":${acks.errors.size}}`);
  return answer.bytes;
}

class AnswerBuffer {
  #bytes: Buffer;
  #length = 0;

  constructor(expectedBytes: number) {
    this.#bytes = Buffer.allocUnsafe(expectedBytes);
  }

  get bytes(): Buffer {
    return this.#bytes.subarray(0, this.#length);
  }

  text(text: string): void {
    this.#reserve(3 * text.length);
    this.#length += this.#bytes.write(text, this.#length);
  }

  /** Writes what `acknowledgement` returns for a stored draft, after a comma unless it is the first. */
  stored({ topicBytes, topicStart, topicEnd }: Draft, acks: Acknowledgements, index: number): void {
    this.#reserve(ACKNOWLEDGEMENT_BYTES + 2 * (topicEnd - topicStart));
    const bytes = this.#bytes;
    let at = putAscii(bytes, this.#length, index > 0 ? ',{"topic":"' : '{"topic":"');
    // A valid name has no control characters, so only these two need an escape.
    for (let from = topicStart; from < topicEnd; from++) {
      const byte = topicBytes[from];
      if (byte === Byte.Quote || byte === Byte.Backslash) bytes[at++] = Byte.Backslash;
      bytes[at++] = byte;
    }
    at = putAscii(bytes, at, '","offset":');
    at = putAscii(bytes, at, String(acks.offsets[index]));
    at = putAscii(bytes, at, ',"generation":"');
    at = putAscii(bytes, at, formatGeneration(acks.partitions[index], acks.topicIds[index]));
    this.#length = putAscii(bytes, at, acks.duplicates[index] === 1 ? '","duplicate":true}' : '","duplicate":false}');
  }

  #reserve(count: number): void {
    if (this.#length + count <= this.#bytes.length) return;
    this.#bytes = Buffer.concat([this.bytes], 2 * (this.#length + count));
  }
}

function putAscii(bytes: Buffer, at: number, text: string): number {
  for (let index = 0; index < text.length; index++) bytes[at + index] = text.charCodeAt(index);
  return at + text.length;
}
