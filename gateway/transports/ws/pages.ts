/**
 * Page frames. Subscribers that are up to date get the very same message objects, so a run of them is encoded once.
 * If their cursors and ids are the same too, as they usually are, so is the whole frame.
 */
import { Writer } from '../../../sdk/protocol/bytes.js';
import { formatCursor, isSameCursor } from '../../../sdk/protocol/cursor.js';
import { writeFields } from '../../../sdk/protocol/fields.js';
import { PageFlag, ServerFrame } from '../../../sdk/protocol/frames.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import type { Page } from '../../core/api/messaging.js';
import { COPIED_BYTES, type Outlet, startMessage } from './outlet.js';

interface Encoded {
  id: number;
  page: Page;
  /** The page's messages. */
  body: Uint8Array;
  /** What the outlet sends: a large body is the tail, and a small one is part of the start. */
  start: Buffer;
  tail: Uint8Array | undefined;
  frameBytes: number;
}

/**
 * The latest live page that began with each message. An entry is garbage-collected with that message, but only by a
 * full collection, so a replay's pages are kept out.
 */
const latest = new WeakMap<StoredMessage, Encoded>();
const scratch = new Writer(2 * COPIED_BYTES);

/** Returns the size of the frame, which is what it costs in credit. */
export function sendPage(outlet: Outlet, id: number, page: Page): number {
  const { start, tail, frameBytes } = encodeOnce(id, page);
  outlet.sendMessage(start, tail);
  return frameBytes;
}

function encodeOnce(id: number, page: Page): Encoded {
  const { messages } = page;
  if (!page.live || messages.length === 0) return encode(id, page, bodyOf(messages));
  const known = latest.get(messages[0]);
  const knownMessages = known?.page.messages;
  const shared = knownMessages?.length === messages.length && knownMessages.every((each, at) => each === messages[at]);
  if (known && shared && known.id === id && isSamePlace(known.page, page)) return known;
  const encoded = encode(id, page, known && shared ? known.body : bodyOf(messages));
  latest.set(messages[0], encoded);
  return encoded;
}

function isSamePlace(one: Page, other: Page): boolean {
  return (
    flagsOf(one) === flagsOf(other) && isSameCursor(one.start, other.start) && isSameCursor(one.cursor, other.cursor)
  );
}

function flagsOf({ upToDate, ended, before }: Page): number {
  return (
    (upToDate ? PageFlag.UpToDate : 0) | (ended ? PageFlag.Ended : 0) | (before === undefined ? 0 : PageFlag.Before)
  );
}

function encode(id: number, page: Page, body: Uint8Array): Encoded {
  const { before } = page;
  scratch.length = 0;
  scratch.byte(ServerFrame.Page).number(id).byte(flagsOf(page));
  scratch.text(formatCursor(page.start)).text(formatCursor(page.cursor));
  if (before !== undefined) scratch.number(before === null ? 0 : before + 1);
  scratch.number(page.messages.length);
  const frameBytes = scratch.length + body.length;
  const tail = body.length < COPIED_BYTES ? undefined : body;
  if (!tail) scratch.raw(body);
  return { id, page, body, start: startMessage(scratch.view(), tail?.length ?? 0), tail, frameBytes };
}

function bodyOf(messages: StoredMessage[]): Uint8Array {
  // A message takes fewer bytes here than its record does, so the writer seldom has to grow.
  const writer = new Writer(Buffer.allocUnsafe(messages.reduce((sum, each) => sum + each.recordBytes, 0)));
  for (const message of messages) writeMessage(writer, message);
  return writer.view();
}

export function writeMessage(writer: Writer, message: StoredMessage): void {
  const { bytes } = message;
  writer.byte(message.partition).number(message.sequence).number(message.topicId);
  writer.number(message.offset).number(message.timestamp);
  writer.part(bytes, message.topicStart, message.topicEnd).byte(message.format);
  if (!message.copyFields?.(writer)) writeFields(writer, message.fields);
  writer.part(bytes, message.payloadStart, message.payloadEnd);
}
