/**
 * The frames of the wire protocol, which docs/protocol.md specifies. Each is one binary WebSocket message: a type
 * byte, an id, then a body. These numbers and names are a promise to other clients: add to them, never change them.
 */
import { Writer } from './bytes.js';
import type { ErrorBody } from './errors.js';

export const PROTOCOL_VERSION = 1;
export const SOCKET_PATH = '/v1/ws';

export const ClientFrame = {
  Hello: 0x01,
  Renew: 0x02,
  Ping: 0x03,
  Publish: 0x04,
  Subscribe: 0x05,
  Credit: 0x06,
  Cancel: 0x07,
  Read: 0x08,
  Request: 0x09,
  Pull: 0x0a,
  Signal: 0x0b,
  Enter: 0x0c,
  Update: 0x0d,
} as const;

export const ServerFrame = {
  Welcome: 0x81,
  Goodbye: 0x82,
  Pong: 0x83,
  // The id of these three is a batch's number.
  Acks: 0x84,
  Retry: 0x85,
  Refused: 0x86,
  // The id of these three is the one that the client gave to a subscription, read, request or renewal.
  Page: 0x87,
  Reply: 0x88,
  Failure: 0x89,
  /** The answer to a Pull, with its id. */
  Deliveries: 0x8a,
  /** With a subscription's id. */
  Signal: 0x8b,
  /** With the id of an Enter. */
  Presence: 0x8c,
} as const;

export const BatchFlag = { Atomic: 1 } as const;
/** The first byte of an acknowledgement. Its low six bits are the partition. `Scheduled` is a whole byte. */
export const AckFlag = { Partition: 0x3f, Duplicate: 0x40, Failed: 0x80, Scheduled: 0xc0 } as const;
export const PageFlag = { UpToDate: 1, Ended: 2, Before: 4 } as const;
/** The first byte of a Signal from the gateway indexes this. */
export const SIGNAL_TYPES = ['signal', 'joined', 'left'] as const;

export interface Hello {
  version: number;
  credential: string;
  /** With the admin key: the tenant to act on. */
  tenant?: string;
  /** Names the client across its connections. It is needed to publish. */
  session?: string;
}

export interface SocketLimits {
  frameBytes: number;
  /** For a frame whose body is JSON. */
  jsonBytes: number;
  payloadBytes: number;
  batchMessages: number;
  /** How far a batch's number may be ahead of the one that it confirms. */
  batches: number;
  subscriptions: number;
  /** Reads and requests that await their answer. */
  requests: number;
}

export interface Renewed {
  /** How much longer the credential works, or null if it does not expire. */
  expiresInMs: number | null;
}

export interface Welcome extends Renewed {
  version: number;
  tenant: string;
  /** Whose credential it is. A session is remembered for one actor of one tenant. */
  actor: string;
  /** By the gateway's clock: a batch that is first sent now may be sent again until then. */
  keepUntil: number;
  /** How far ahead of the present that is. */
  keepMs: number;
  limits: SocketLimits;
}

/** The gateway ignores this batch and all later ones until the client starts again from its oldest unsettled one. */
export interface Retry {
  error: ErrorBody;
  /** Whether this attempt at them stored nothing. */
  untouched: boolean;
  keepUntil: number;
}

export interface OperationCall {
  operation: string;
  params?: object;
  query?: object;
  body?: unknown;
}

const encoder = new TextEncoder();

export function startFrame(type: number, id: number, capacityBytes?: number): Writer {
  return new Writer(capacityBytes).byte(type).number(id);
}

type Replacer = (name: string, value: unknown) => unknown;

export function jsonFrame(type: number, id: number, body: unknown, replacer?: Replacer): Uint8Array {
  return startFrame(type, id)
    .raw(encoder.encode(JSON.stringify(body ?? null, replacer)))
    .view();
}
