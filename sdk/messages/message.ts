/** Messages as a reader gets them. A page carries two cursors; a message's own is worked out only if it is wanted. */
import { checkNoMoreArguments } from '../connection/options.js';
import type { Reader } from '../protocol/bytes.js';
import { advanceCursor, type Cursor, formatCursor, type MessagePlace, parseCursor } from '../protocol/cursor.js';
import { CONTENT_TYPES, type KafkaFields, readFields } from '../protocol/fields.js';
import { PageFlag } from '../protocol/frames.js';
import { formatGeneration } from '../protocol/names.js';

export interface Message {
  readonly topic: string;
  readonly generation: string;
  readonly offset: number;
  /** When the gateway stored it, or the time that an import gave it, in milliseconds since 1970. */
  readonly timestamp: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly contentType: string;
  readonly key?: string;
  /** In place of `key`, for a key that is binary or empty. */
  readonly keyBase64?: string;
  /** On a message from a Kafka client. */
  readonly kafka?: KafkaFields;
  readonly id?: string;
  readonly publisher?: string;
  readonly final?: boolean;
  /** On a correction: the offset of the message that it deleted. With an empty payload it is a retraction. */
  readonly replaces?: number;
  /** On a correction: the offset of the first version. */
  readonly original?: number;
  /** The payload. It shares memory with its neighbours, so copy it to keep it for long. */
  readonly data: Uint8Array;
  /** Continues after this message. */
  readonly cursor: string;
  text(): string;
  /** Parses the payload. JavaScript rounds integers beyond 2^53; `text()` has them as they were sent. */
  json<T = unknown>(): T;
}

export interface Page {
  messages: Message[];
  /** Continues after the page, and after whatever the filter left out. */
  cursor: string;
  upToDate: boolean;
  /** Present past a sealed topic's last message. */
  ended?: true;
  /** With `last`: the `before` that gets the page of older messages, or null at the topic's start. */
  before?: number | null;
}

const textDecoder = new TextDecoder('utf-8', { ignoreBOM: true });

/** The next message of the same topic takes its names from here, and need not decode them. */
interface NamedPlace extends MessagePlace {
  topic: string;
  generation: string;
}

/** The cursors of one page. Asking for them in order costs one step each. */
class PageCursors {
  readonly places: NamedPlace[] = [];
  #cursor: Cursor | undefined;
  #passed = 0;

  constructor(readonly start: string) {}

  after(index: number): string {
    if (!this.#cursor || this.#passed > index + 1) {
      this.#cursor = parseCursor(this.start);
      this.#passed = 0;
    }
    while (this.#passed <= index) this.#cursor = advanceCursor(this.#cursor, this.places[this.#passed++]);
    return formatCursor(this.#cursor);
  }
}

/** What a reader's message and a worker's job have in common. */
export class MessageContent {
  readonly topic: string;
  readonly generation: string;
  readonly offset: number;
  readonly timestamp: number;
  readonly headers: Record<string, string> = {};
  readonly contentType: string;
  readonly data: Uint8Array;

  constructor(reader: Reader, places?: NamedPlace[]) {
    const partition = reader.byte();
    const sequence = reader.number();
    const topicId = reader.number();
    this.offset = reader.number();
    this.timestamp = reader.number();
    const last = places?.at(-1);
    if (last?.topicId === topicId && last.partition === partition) {
      reader.skip();
      this.topic = last.topic;
      this.generation = last.generation;
    } else {
      this.topic = reader.text();
      this.generation = formatGeneration(partition, topicId);
    }
    this.contentType = CONTENT_TYPES[reader.byte()] ?? CONTENT_TYPES[0];
    const fields = readFields(reader);
    if (fields) Object.assign(this, fields);
    this.data = reader.bytes();
    const { offset, topic, generation } = this;
    places?.push({ partition, sequence, topicId, offset, topic, generation });
  }

  text(...extra: []): string {
    checkNoMoreArguments(extra);
    return textDecoder.decode(this.data);
  }

  json<T>(...extra: []): T {
    checkNoMoreArguments(extra);
    return JSON.parse(this.text().replace(/^\ufeff/, ''));
  }
}

export class ReceivedMessage extends MessageContent implements Message {
  static readonly #cursorProperty = {
    enumerable: true,
    get(this: ReceivedMessage): string {
      return this.#cursors.after(this.#index);
    },
  };
  declare readonly cursor: string;
  readonly #cursors: PageCursors;
  readonly #index: number;

  constructor(reader: Reader, cursors: PageCursors) {
    super(reader, cursors.places);
    this.#cursors = cursors;
    this.#index = cursors.places.length - 1;
    // A getter on the prototype would be missing from a copy, and a reader that saved the copy would lose its place.
    Object.defineProperty(this, 'cursor', ReceivedMessage.#cursorProperty);
  }

  static placeOf(message: ReceivedMessage): MessagePlace {
    return message.#cursors.places[message.#index];
  }
}

export function readPage(reader: Reader): Page {
  const flags = reader.byte();
  const cursors = new PageCursors(reader.text());
  const page: Page = { messages: [], cursor: reader.text(), upToDate: (flags & PageFlag.UpToDate) !== 0 };
  if (flags & PageFlag.Ended) page.ended = true;
  if (flags & PageFlag.Before) {
    const beforePlusOne = reader.number();
    page.before = beforePlusOne === 0 ? null : beforePlusOne - 1;
  }
  for (let count = reader.number(); count > 0; count--) page.messages.push(new ReceivedMessage(reader, cursors));
  return page;
}
