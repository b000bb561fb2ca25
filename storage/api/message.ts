/** A message on its way into a partition, and on its way out. */

/** The three content types that cost no space. Any other is `Bytes` with its own `contentType`. */
export const Format = { Bytes: 0, Json: 1, Text: 2 } as const;
export type Format = (typeof Format)[keyof typeof Format];

export const FORMAT_CONTENT_TYPES = ['application/octet-stream', 'application/json', 'text/plain'] as const;

/** The message that a dead letter is a copy of. */
export interface Origin {
  topic: string;
  generation: string;
  offset: number;
}

/** The optional parts of a message. All text is well-formed Unicode. */
export interface MessageFields {
  key?: string;
  id?: string;
  publisher?: string;
  /** Read from storage as an object with no prototype, so that any name is safe. */
  headers?: Record<string, string>;
  /** Overrides the format's content type. */
  contentType?: string;
  final?: boolean;
  /** For a dead letter: what it copies, then what that copied, and so on. */
  origins?: Origin[];
}

export interface DraftOptions extends MessageFields {
  expectedOffset?: number;
  generation?: string;
  /** False stores the draft even if its id has been seen. */
  dedupe?: boolean;
}

/** A message to store. It points into the buffers that it arrived in, which stay unchanged until it is answered. */
export class Draft {
  /** `topicHash` of the tenant and the name. The router sets it. */
  hash = 0;
  /** Set when the gateway has turned the message down; the partition only records that. */
  refused = false;

  constructor(
    public topicBytes: Buffer,
    public topicStart: number,
    public topicEnd: number,
    public payloadBytes: Buffer,
    public payloadStart: number,
    public payloadEnd: number,
    public format: Format,
    public options: DraftOptions | undefined,
  ) {}

  static of(topic: string, payload: Buffer, format: Format, options?: DraftOptions): Draft {
    const name = Buffer.from(topic);
    return new Draft(name, 0, name.length, payload, 0, payload.length, format, options);
  }

  get topic(): string {
    return this.topicBytes.toString('utf8', this.topicStart, this.topicEnd);
  }
}

/** A durable message. `bytes` is shared with its neighbours and never changes; text is decoded on first use. */
export interface StoredMessage {
  readonly partition: number;
  readonly sequence: number;
  readonly timestamp: number;
  readonly tenant: number;
  readonly topicId: number;
  readonly offset: number;
  readonly format: Format;
  readonly bytes: Buffer;
  readonly topicStart: number;
  readonly topicEnd: number;
  readonly payloadStart: number;
  readonly payloadEnd: number;
  /** What the message takes in the log. */
  readonly recordBytes: number;
  readonly topic: string;
  readonly payload: Buffer;
  /** Undefined for a message that has none. */
  readonly fields: Readonly<MessageFields> | undefined;
}
