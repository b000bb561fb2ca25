/** A message on its way into a partition, and on its way out. */
import type { Writer } from '../../sdk/protocol/bytes.js';
import type { KafkaFields } from '../../sdk/protocol/fields.js';
import type { Corrector } from './corrections.js';

/** The three content types that cost no space. Any other is `Bytes` with its own `contentType`. */
export const Format = { Bytes: 0, Json: 1, Text: 2 } as const;
export type Format = (typeof Format)[keyof typeof Format];

export const FORMAT_CONTENT_TYPES = ['application/octet-stream', 'application/json', 'text/plain'] as const;

/** The message that a dead letter is a copy of. */
export interface Origin {
  topic: string;
  generation: string;
  offset: number;
  /** Dead letters of format 1 lack it. */
  timestamp?: number;
  /** Set if the group that gave up on it is over all tenants. A tenant's own group may have the same name. */
  acrossTenants?: true;
}

/** The optional parts of a message. All text is well-formed Unicode. */
export interface MessageFields {
  key?: string;
  /** In place of `key`, for a key that is not UTF-8 or is empty. */
  keyBase64?: string;
  /** Read from storage, `headers` shows what it can of `kafka.headers`. */
  kafka?: KafkaFields;
  id?: string;
  publisher?: string;
  /** Read from storage as an object with no prototype, so that any name is safe. */
  headers?: Record<string, string>;
  /** Overrides the format's content type. */
  contentType?: string;
  final?: boolean;
  /** For a dead letter: what it copies, then what that copied, and so on. */
  origins?: Origin[];
  /** Set on a correction, and only there: the offset of the message that it deleted. */
  replaces?: number;
  /** For a correction: the offset of the first version. The partition sets it. */
  original?: number;
}

export interface DraftOptions extends MessageFields {
  expectedOffset?: number;
  generation?: string;
  /** False stores the draft even if its id has been seen. */
  dedupe?: boolean;
  /** The message's own time. This and `deliverAt` are milliseconds since 1970 once the core has checked them. */
  timestamp?: number;
  deliverAt?: number;
  /** The core's check turns it into `deliverAt`. */
  delay?: string;
  /** The core sets it on each draft that has `replaces`. */
  corrector?: Corrector;
  /** The gateway made the `id`, so no retry can carry it, and it need not be remembered. */
  madeId?: boolean;
  /** The core sets it on a scheduled draft whose sender may not replace the waiting message with its id. */
  keepsWaiting?: boolean;
  /** Only its publisher's membership allows this scheduled draft, and must still do so when it is due. */
  asMember?: boolean;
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
  /** The time that it was given, or else the log's. It never falls along a topic. */
  readonly timestamp: number;
  /** The log's time, set only on an import: a message that was given its `timestamp`. */
  readonly loggedAt?: number;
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
  /** How much of its extensions counts toward no limit. */
  readonly uncountedBytes?: number;
  readonly topic: string;
  readonly payload: Buffer;
  /** Undefined for a message that has none. */
  readonly fields: Readonly<MessageFields> | undefined;
  /** Writes `fields` as frames have them, if that needs no decoding. Otherwise it writes nothing, and returns false. */
  copyFields?(writer: Writer): boolean;
}

/**
 * Whether a read that began at the time `since` must pass over a message that lies after its start in the log. Only an
 * import is judged by its time, so that nodes whose clocks differ cannot hide a new message.
 */
export function isOlderImport(message: StoredMessage, since: number | undefined): boolean {
  return since !== undefined && message.loggedAt !== undefined && message.timestamp < since;
}
