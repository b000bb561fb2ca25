/**
 * The last part of an export. While the read goes to its fixed ends, a message that it has yet to reach can give way to
 * one beyond them: by an edit, by compaction of its key, or by retention. Its topic has then overtaken the export.
 */
import type { Operations, OvertakenTopic } from './api.js';
import { type Cursor, formatCursor, parseCursor, type TopicCursor } from './cursor.js';
import { quote, TopicmuxError } from './errors.js';
import { SentMessages } from './sent-messages.js';

/** How many messages one read asks for. It is also all that is exported of a topic which only retention has emptied. */
const PAGE_MESSAGES = 1000;
/** How often a topic may gain on the export before that gives up. */
const MAX_SETBACKS = 3;

interface Placed {
  topic: string;
  offset: number;
}

interface TopicRequest {
  cursor?: string;
  from?: 'earliest' | 'latest';
  last?: number;
  limit?: number;
}

interface TopicPage<Message> {
  messages: Message[];
  cursor: Cursor;
  upToDate: boolean;
}

interface Source<Message> {
  list(after: string | undefined): Promise<Operations['overtaken.list']['response']>;
  /** Reads one topic with the export's filter. */
  read(topic: string, request: TopicRequest): Promise<TopicPage<Message>>;
  originalOf(message: Message): number | undefined;
}

export class Overtaken<Message extends Placed> {
  readonly #source: Source<Message>;

  constructor(source: Source<Message>) {
    this.#source = source;
  }

  /** Passes on a plain export's own pages, and then yields the rest. It leaves out the edits of what it has sent. */
  async *after(pages: AsyncIterable<Message[]>): AsyncGenerator<Message[]> {
    const sent = new SentMessages();
    for (const part of [pages, this.pages(sent)]) {
      for await (const messages of part) {
        for (const message of messages) sent.add(message.topic, this.#source.originalOf(message) ?? message.offset);
        yield messages;
      }
    }
  }

  /** Call it once the read has reached its ends. */
  async *pages(sent?: SentMessages): AsyncGenerator<Message[]> {
    for (let after: string | null | undefined; after !== null; ) {
      const { topics, next } = await this.#source.list(after);
      for (const topic of topics) {
        try {
          yield* this.#restOf(topic, sent);
        } catch (error) {
          // The topic, or the reader's membership, has ended since the listing.
          const ended = ['topic_deleted', 'topic_not_found', 'forbidden'];
          if (!(error instanceof TopicmuxError && ended.includes(error.code))) throw error;
        }
      }
      after = next;
    }
  }

  async *#restOf(listed: OvertakenTopic, sent: SentMessages | undefined): AsyncGenerator<Message[]> {
    const { topic, cursor, nextOffset, edited, compacted, expired } = listed;
    const start = parseCursor(cursor) as TopicCursor;
    const isWanted = (message: Message): boolean => {
      // Nothing tells which keys have lost their message, so all are sent.
      if (compacted) return true;
      const original = this.#source.originalOf(message);
      if (original === undefined) return expired;
      return (expired || original < start.offset) && !sent?.has(topic, original);
    };
    const pages =
      edited || compacted
        ? this.#follow(topic, start, nextOffset)
        : [(await this.#read(topic, start, { last: PAGE_MESSAGES })).messages];
    for await (const messages of pages) yield messages.filter(isWanted);
  }

  /**
   * Reads from `start` to `end`. A message that is missing there may have given way to a later one in its turn. So it
   * goes on in rounds, until one has missed nothing or has reached the topic's very end.
   */
  async *#follow(topic: string, start: TopicCursor, end: number): AsyncGenerator<Message[]> {
    for (let at = start, setbacks = 0; setbacks <= MAX_SETBACKS; ) {
      const from = at.offset;
      let found = 0;
      while (at.offset < end) {
        const page = await this.#read(topic, at, { cursor: formatCursor(at), limit: PAGE_MESSAGES }).catch((error) => {
          if (!(error?.code === 'cursor_expired' && error.firstOffset > at.offset)) throw error;
          return this.#read(topic, at, { from: 'earliest', limit: PAGE_MESSAGES });
        });
        yield page.messages;
        if (page.upToDate) return;
        found += page.messages.length;
        at = page.cursor;
      }
      if (found === at.offset - from) return;
      end = (await this.#read(topic, at, { from: 'latest', limit: 1 })).cursor.offset;
      if (end - at.offset >= at.offset - from) setbacks++;
    }
    const advice = 'Pause its publishers, or write the export to a file first';
    throw new TopicmuxError('unavailable', `${quote(topic)} changes faster than the export reads it. ${advice}.`);
  }

  async #read(
    topic: string,
    { topicId }: TopicCursor,
    request: TopicRequest,
  ): Promise<TopicPage<Message> & { cursor: TopicCursor }> {
    const page = await this.#source.read(topic, request);
    const cursor = page.cursor as TopicCursor;
    if (cursor.topicId === topicId) return { ...page, cursor };
    throw new TopicmuxError('topic_deleted', `${quote(topic)} was deleted and created again.`);
  }
}
