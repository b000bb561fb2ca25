/** An export is a read from the start to where the topics ended when it began, reduced to what a publish takes. */
import { type Page, ReceivedMessage } from './message.js';
import { type ManyCursor, parseCursor } from './protocol/cursor.js';
import { ExportedIds } from './protocol/exported-ids.js';
import type { BatchMessage } from './publisher.js';
import type { ReadOptions } from './selection.js';

const PAGE_MESSAGES = 1000;
const RESERVED_HEADER = /^topicmux-/i;

export async function* exportMessages(
  read: (page: ReadOptions) => Promise<Page>,
): AsyncIterableIterator<BatchMessage & { data: Uint8Array }> {
  const positionsOf = (cursor: string): number[] => (parseCursor(cursor) as ManyCursor).positions;
  const ends = positionsOf((await read({ from: 'latest', limit: 1 })).cursor);
  const ids = new ExportedIds();
  for (let cursor: string | undefined, done = false; !done; ) {
    const page = await read({ cursor, limit: PAGE_MESSAGES });
    cursor = page.cursor;
    done = page.upToDate || positionsOf(cursor).every((position, index) => position >= ends[index]);
    for (const message of page.messages) {
      const { partition, sequence } = ReceivedMessage.placeOf(message as ReceivedMessage);
      if (sequence > ends[partition]) continue;
      const { topic, data, contentType, key, id, publisher, final, headers: all } = message;
      const headers = Object.fromEntries(Object.entries(all).filter(([name]) => !RESERVED_HEADER.test(name)));
      const exported = { topic, data, contentType, key, id, publisher, final, headers };
      yield ids.repeats(topic, publisher, id) ? { ...exported, dedupe: false } : exported;
    }
  }
}
