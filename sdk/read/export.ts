/** `client.export`, made of ordinary reads. */
import { type Message, type Page, ReceivedMessage } from '../messages/message.js';
import type { ReadOptions } from '../messages/selection.js';
import { type ManyCursor, parseCursor } from '../protocol/cursor.js';
import { exportedFields, exportPages } from '../protocol/export.js';
import { ExportedIds } from '../protocol/exported-ids.js';
import type { BatchMessage } from '../publish/batcher.js';

const PAGE_MESSAGES = 1000;

export async function* exportMessages(
  read: (page: ReadOptions) => Promise<Page>,
): AsyncIterableIterator<BatchMessage & { data: Uint8Array }> {
  const ends = (parseCursor((await read({ from: 'latest', limit: 1 })).cursor) as ManyCursor).positions;
  const ids = new ExportedIds();
  let page: Page | undefined;
  const nextPage = async () => {
    page = await read({ cursor: page?.cursor, limit: PAGE_MESSAGES });
    return { ...page, messages: page.messages as ReceivedMessage[], cursor: parseCursor(page.cursor) };
  };
  for await (const messages of exportPages(ends, nextPage, ReceivedMessage.placeOf)) {
    for (const message of messages) {
      const { topic, data, contentType, key, id, publisher, final }: Message = message;
      yield { topic, data, contentType, key, id, publisher, final, ...exportedFields(topic, message, ids) };
    }
  }
}
