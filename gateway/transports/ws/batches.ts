/** Decodes publish frames and encodes their acknowledgements. A draft points into its frame, so nothing is copied. */
import { malformed, type Reader } from '../../../sdk/protocol/bytes.js';
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { readFields } from '../../../sdk/protocol/fields.js';
import { AckFlag, BatchFlag, ServerFrame, startFrame } from '../../../sdk/protocol/frames.js';
import { MAX_VARINT_BYTES } from '../../../sdk/protocol/varint.js';
import { Draft, type DraftOptions, Format } from '../../../storage/api/message.js';
import type { Limits } from '../../core/api/config.js';
import type { Acknowledgements } from '../../core/api/messaging.js';
import type { RequestTrace } from '../../core/api/request-trace.js';
import { checkBatchCount } from '../../core/messaging/publish/draft-check.js';

export interface BatchHeader {
  atomic: boolean;
  confirmed: number;
  keepUntilMs: number;
  count: number;
}

export function readBatchHeader(reader: Reader): BatchHeader {
  const flags = reader.byte();
  if (flags & ~BatchFlag.Atomic) throw malformed('a batch has an unknown flag');
  return { atomic: flags !== 0, confirmed: reader.number(), keepUntilMs: reader.number(), count: reader.number() };
}

/** `reader` must be reading `frame`, because the drafts take their positions from it. */
export function readDrafts(reader: Reader, frame: Buffer, count: number, limits: Limits): Draft[] {
  checkBatchCount(count, limits);
  const strict = { maxHeaders: limits.headers };
  const drafts: Draft[] = [];
  for (let index = 0; index < count; index++) {
    const topicStart = reader.skip();
    const topicEnd = reader.position;
    const format = reader.byte();
    if (format > Format.Text) throw malformed(`${format} is not a payload format`);
    // Times are still text here. The core checks them, and leaves numbers.
    const options = readFields(reader, strict) as DraftOptions | undefined;
    const payloadStart = reader.skip();
    drafts.push(
      new Draft(frame, topicStart, topicEnd, frame, payloadStart, reader.position, format as Format, options),
    );
  }
  reader.end();
  return drafts;
}

export function acksFrame(number: number, acks: Acknowledgements, trace: RequestTrace): Uint8Array {
  const { errors, partitions, topicIds, offsets, duplicates } = acks;
  const writer = startFrame(ServerFrame.Acks, number, (offsets.length + 3) * MAX_VARINT_BYTES);
  const encoded = new Map<TopicmuxError, Uint8Array>();
  for (let index = 0; index < offsets.length; index++) {
    const error = errors.size > 0 ? errors.get(index) : undefined;
    if (error) {
      if (!encoded.has(error)) encoded.set(error, Buffer.from(JSON.stringify(trace.explain(error))));
      writer.byte(AckFlag.Failed).bytes(encoded.get(error) as Uint8Array);
    } else if (acks.scheduled?.has(index)) {
      writer.byte(AckFlag.Scheduled).text(JSON.stringify(acks.scheduled.get(index)));
    } else {
      writer.byte(partitions[index] | (duplicates[index] ? AckFlag.Duplicate : 0));
      writer.number(topicIds[index]).number(offsets[index]);
    }
  }
  return writer.view();
}
