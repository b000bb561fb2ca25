/** The publishes that share one frame. Once sealed its drafts never change, so that sending it again is safe. */
import { errorFrom } from '../connection/link.js';
import type { Reader } from '../protocol/bytes.js';
import { TopicmuxError } from '../protocol/errors.js';
import { AckFlag, ClientFrame, startFrame } from '../protocol/frames.js';
import { formatGeneration } from '../protocol/names.js';
import type { ScheduledAcknowledgement } from '../protocol/scheduled.js';
import { MAX_VARINT_BYTES } from '../protocol/varint.js';
import type { ScheduleOptions } from './draft.js';

export interface Acknowledgement {
  topic: string;
  offset: number;
  generation: string;
  /** The message's `id` was seen before, and `offset` is that of the first. */
  duplicate: boolean;
}

/** What a publish with these options resolves with. */
export type AcknowledgementOf<Options> = Options extends ScheduleOptions ? ScheduledAcknowledgement : Acknowledgement;

/** Room left before the drafts for the frame's header: two bytes and four numbers. */
export const HEADER_BYTES = 2 + 4 * MAX_VARINT_BYTES;

export class Batch {
  readonly topics: string[] = [];
  readonly resolvers: ((ack: Acknowledgement) => void)[] = [];
  readonly rejecters: ((error: TopicmuxError) => void)[] = [];
  /** Called when the batch fails as a whole, before its publishes are rejected. */
  onFailure: ((error: TopicmuxError) => void) | undefined;
  flags = 0;
  number = 0;
  /** `HEADER_BYTES` of room, then the drafts. */
  bytes: Uint8Array = new Uint8Array();
  /** Whether an attempt may have stored some of it. From then on its `keepUntil` is fixed. */
  uncertain = false;
  keepUntil = 0;
  /** An estimate of `keepUntil` on the clock of `performance.now()`. */
  giveUpAtMs = 0;
  #sent = false;

  frame(confirmed: number): Uint8Array {
    // An earlier attempt may still be in a socket's queue, with its own header.
    if (this.#sent) this.bytes = this.bytes.slice();
    this.#sent = true;
    const header = startFrame(ClientFrame.Publish, this.number).byte(this.flags).number(confirmed);
    header.number(this.keepUntil).number(this.topics.length);
    const frame = this.bytes.subarray(HEADER_BYTES - header.length);
    frame.set(header.view());
    return frame;
  }

  acknowledge(reader: Reader): void {
    const { topics, resolvers, rejecters } = this;
    for (let index = 0; index < topics.length; index++) {
      const flags = reader.byte();
      if (flags === AckFlag.Scheduled) {
        resolvers[index]({ topic: topics[index], ...JSON.parse(reader.text()) });
        continue;
      }
      if (flags & AckFlag.Failed) {
        const error = errorFrom(JSON.parse(reader.text()));
        // After a server error, an earlier attempt may still have stored the message.
        rejecters[index](error.status >= 500 ? this.#explain(error) : error);
        continue;
      }
      const generation = formatGeneration(flags & AckFlag.Partition, reader.number());
      const duplicate = (flags & AckFlag.Duplicate) !== 0;
      resolvers[index]({ topic: topics[index], offset: reader.number(), generation, duplicate });
    }
  }

  fail(cause: TopicmuxError): void {
    const error = this.#explain(cause);
    this.onFailure?.(error);
    for (const reject of this.rejecters) reject(error);
  }

  /** `cause` is about the last attempt only. If an earlier one may have been stored, the outcome is unknown. */
  #explain(cause: TopicmuxError): TopicmuxError {
    if (!this.uncertain || cause.code === 'outcome_unknown') return cause;
    const message = `The publish was sent, but may or may not be stored. Read the topic to see. ${cause.message}`;
    return new TopicmuxError('outcome_unknown', message, { cause, requestId: cause.requestId });
  }
}
