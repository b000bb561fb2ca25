/** An export is a read from the start, reduced to what a publish takes. */
import type { Page } from './message.js';
import type { BatchMessage } from './publisher.js';

const PAGE_MESSAGES = 1000;
const RESERVED_HEADER = /^topicmux-/i;

export async function* exportMessages(
  read: (page: { cursor: string | undefined; limit: number }) => Promise<Page>,
): AsyncIterableIterator<BatchMessage & { data: Uint8Array }> {
  let page: Page | undefined;
  while (!page?.upToDate) {
    page = await read({ cursor: page?.cursor, limit: PAGE_MESSAGES });
    for (const { topic, data, contentType, key, id, publisher, final, headers: all } of page.messages) {
      const headers = Object.fromEntries(Object.entries(all).filter(([name]) => !RESERVED_HEADER.test(name)));
      yield { topic, data, contentType, key, id, publisher, final, headers };
    }
  }
}
