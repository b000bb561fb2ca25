/** Every failure that the gateway or the SDK reports. Codes are stable; messages may change. */
const CODES = {
  invalid_request: { status: 400, retryable: false },
  invalid_topic: { status: 400, retryable: false },
  invalid_filter: { status: 400, retryable: false },
  invalid_cursor: { status: 400, retryable: false },
  unauthorized: { status: 401, retryable: false },
  token_expired: { status: 401, retryable: false },
  forbidden: { status: 403, retryable: false },
  deletion_disabled: { status: 403, retryable: false },
  quota_exceeded: { status: 403, retryable: false },
  topic_not_found: { status: 404, retryable: false },
  not_found: { status: 404, retryable: false },
  method_not_allowed: { status: 405, retryable: false },
  offset_conflict: { status: 409, retryable: false },
  topic_in_use: { status: 409, retryable: false },
  topic_sealed: { status: 409, retryable: false },
  delivery_expired: { status: 409, retryable: false },
  conflict: { status: 409, retryable: false },
  topic_deleted: { status: 410, retryable: false },
  cursor_expired: { status: 410, retryable: false },
  too_large: { status: 413, retryable: false },
  rate_limited: { status: 429, retryable: true },
  internal: { status: 500, retryable: false },
  data_corrupt: { status: 500, retryable: false },
  unavailable: { status: 503, retryable: true },
  storage_full: { status: 507, retryable: false },
  // These two arise only in the SDK.
  outcome_unknown: { status: 500, retryable: false },
  closed: { status: 500, retryable: false },
} as const;

export type ErrorCode = keyof typeof CODES;

/** Fields that some codes carry beside their message. */
export interface ErrorDetails {
  /** With `offset_conflict`, or an offset far past a topic's end: the offset that the next message will get. */
  nextOffset?: number;
  /** With `cursor_expired`: the oldest offset that can still be read. */
  firstOffset?: number;
  /** With `rate_limited`: how long to wait. */
  retryAfterMs?: number;
  /** With a refused batch: the message at fault, from 0. */
  index?: number;
  /** With a refused NDJSON batch: the line at fault, from 1. */
  line?: number;
  /** Finds the refusal in the gateway's log. An error that arose in the SDK has none. */
  requestId?: string;
}

/** The `error` member of a failure, on every transport. */
export interface ErrorBody extends ErrorDetails {
  code: ErrorCode;
  message: string;
  retryable: boolean;
}

export class TopicmuxError extends Error implements ErrorDetails {
  override readonly name = 'TopicmuxError';
  readonly code: ErrorCode;
  readonly retryable: boolean;
  declare readonly nextOffset?: number;
  declare readonly firstOffset?: number;
  declare readonly retryAfterMs?: number;
  declare readonly index?: number;
  declare readonly line?: number;
  declare readonly requestId?: string;
  readonly #details: ErrorDetails;

  constructor(code: ErrorCode, message: string, options: ErrorDetails & { cause?: unknown; retryable?: boolean } = {}) {
    const { cause, retryable, ...details } = options;
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    // A newer gateway may send a code that this table lacks.
    this.retryable = retryable ?? CODES[code]?.retryable ?? false;
    this.#details = details;
    Object.assign(this, details);
  }

  static fromJSON({ code, message, ...rest }: ErrorBody): TopicmuxError {
    return new TopicmuxError(code, message, rest);
  }

  /** The HTTP status that goes with the code. */
  get status(): number {
    return CODES[this.code]?.status ?? 500;
  }

  toJSON(): ErrorBody {
    return { code: this.code, message: this.message, retryable: this.retryable, ...this.#details };
  }
}

const QUOTED_CHARACTERS = 300;

/** The start of the text, in at most `length` UTF-16 code units. A surrogate pair is kept or left out whole. */
export function shorten(text: string, length: number): string {
  return text.slice(0, (text.codePointAt(length - 1) ?? 0) > 0xffff ? length - 1 : length);
}

/** Shows a user's text inside a message: quoted, shortened, and with nothing that a terminal would act on. */
export function quote(text: string): string {
  const short = text.length > QUOTED_CHARACTERS ? `${shorten(text, QUOTED_CHARACTERS)}…` : text;
  return visible(JSON.stringify(short));
}

/** Writes out whatever a terminal would act on, or would reorder text by. Inside a JSON string it keeps the value. */
export function visible(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}\ufeff]/gu, (character) => {
    const short = JSON.stringify(character).slice(1, -1);
    return short === character ? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}` : short;
  });
}
