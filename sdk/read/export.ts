/** `client.export`, made of ordinary reads. */
import { type Message, type Page, ReceivedMessage } from '../messages/message.js';
import type { ReadOptions } from '../messages/selection.js';
import type { Operations } from '../protocol/api.js';
import { type ManyCursor, parseCursor } from '../protocol/cursor.js';
import { exportedFields, exportPages, isRetraction } from '../protocol/export.js';
import { ExportedIds } from '../protocol/exported-ids.js';
import { Overtaken } from '../protocol/overtaken.js';
import type { BatchMessage } from '../publish/batcher.js';

const PAGE_MESSAGES = 1000;

interface Source {
  /** Reads all of the export's topics, or only `topic`. */
  read(page: ReadOptions, topic?: string): Promise<Page>;
  listOvertaken(query: { cursor: string; after?: string }): Promise<Operations['overtaken.list']['response']>;
}

async function* pagesOf({ read, listOvertaken }: Source): AsyncGenerator<Message[]> {
  const { cursor } = await read({ from: 'latest', limit: 1 });
  let page: Page | undefined;
  const nextPage = async () => {
    page = await read({ cursor: page?.cursor, limit: PAGE_MESSAGES });
    return { ...page, messages: page.messages as ReceivedMessage[], cursor: parseCursor(page.cursor) };
  };
  const overtaken = new Overtaken<Message>({
    list: (after) => listOvertaken({ cursor, after }),
    read: (topic, request) => read(request, topic).then((found) => ({ ...found, cursor: parseCursor(found.cursor) })),
    originalOf: ({ original }) => original,
  });
  yield* overtaken.after(exportPages((parseCursor(cursor) as ManyCursor).positions, nextPage, ReceivedMessage.placeOf));
}

export async function* exportMessages(source: Source): AsyncIterableIterator<BatchMessage & { data: Uint8Array }> {
  const ids = new ExportedIds();
  for await (const messages of pagesOf(source)) {
    for (const message of messages) {
      const { topic, data, contentType, key, keyBase64, kafka, id, publisher, final, replaces } = message;
      if (isRetraction(replaces, data)) continue;
      const fields = { contentType, key, keyBase64, kafka, id, publisher, final };
      yield { topic, data, ...fields, ...exportedFields(topic, message, ids) };
    }
  }
}
