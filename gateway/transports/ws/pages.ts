/**
 * Page frames. Subscribers that are up to date get the very same message objects, so a run of them is encoded once,
 * and only the cursors before it are written for each socket.
 */
import { Writer } from '../../../sdk/protocol/bytes.js';
import { formatCursor } from '../../../sdk/protocol/cursor.js';
import { writeFields } from '../../../sdk/protocol/fields.js';
import { PageFlag, ServerFrame } from '../../../sdk/protocol/frames.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import type { Page } from '../../core/api/messaging.js';
import type { Outlet } from './outlet.js';

/** Below this, copying the messages costs less than sending them as a second fragment. */
const SHARED_FROM_BYTES = 4096;
const MESSAGE_OVERHEAD_BYTES = 48;

/** Encoded runs of messages, keyed by their first message. An entry is garbage-collected with that message. */
const encoded = new WeakMap<StoredMessage, { messages: StoredMessage[]; body: Uint8Array }>();
const scratch = new Writer(2 * SHARED_FROM_BYTES);
const NO_MESSAGES = new Uint8Array();

/** Returns the size of the frame, which is what it costs in credit. */
export function sendPage(outlet: Outlet, id: number, page: Page): number {
  const { before } = page;
  const body = bodyOf(page.messages);
  const flags =
    (page.upToDate ? PageFlag.UpToDate : 0) |
    (page.ended ? PageFlag.Ended : 0) |
    (before === undefined ? 0 : PageFlag.Before);
  scratch.length = 0;
  scratch.byte(ServerFrame.Page).number(id).byte(flags).text(formatCursor(page.start)).text(formatCursor(page.cursor));
  if (before !== undefined) scratch.number(before === null ? 0 : before + 1);
  scratch.number(page.messages.length);
  const frameBytes = scratch.length + body.length;
  if (body.length < SHARED_FROM_BYTES) outlet.send(Buffer.from(scratch.raw(body).view()));
  else outlet.send(Buffer.from(scratch.view()), body);
  return frameBytes;
}

function bodyOf(messages: StoredMessage[]): Uint8Array {
  if (messages.length === 0) return NO_MESSAGES;
  const known = encoded.get(messages[0]);
  if (known?.messages.length === messages.length && known.messages.every((each, index) => each === messages[index])) {
    return known.body;
  }
  const writer = new Writer(messages.reduce((sum, each) => sum + each.recordBytes + MESSAGE_OVERHEAD_BYTES, 0));
  for (const message of messages) writeMessage(writer, message);
  const body = writer.view();
  encoded.set(messages[0], { messages, body });
  return body;
}

export function writeMessage(writer: Writer, message: StoredMessage): void {
  const { bytes } = message;
  writer.byte(message.partition).number(message.sequence).number(message.topicId);
  writer.number(message.offset).number(message.timestamp);
  writer.number(message.topicEnd - message.topicStart);
  for (let at = message.topicStart; at < message.topicEnd; at++) writer.byte(bytes[at]);
  writer.byte(message.format);
  writeFields(writer, message.fields);
  writer.bytes(
    new Uint8Array(bytes.buffer, bytes.byteOffset + message.payloadStart, message.payloadEnd - message.payloadStart),
  );
}
