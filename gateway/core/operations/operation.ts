/**
 * One request of the API, defined once. HTTP mounts it as a route, the WebSocket calls it by name, and OpenAPI is
 * generated from its schemas.
 */
import type { Static, TObject, TSchema } from 'typebox';
import type { Caller } from '../api/caller.js';

export interface OperationRequest<Params, Query, Body> {
  caller: Caller;
  /** The id of the WebSocket that it came by. */
  connection?: string;
  params: Params;
  query: Query;
  body: Body;
  /** Aborts when the requester has gone, its credential has stopped working, or the gateway drains. */
  signal: AbortSignal;
  /** Plain data that the operation's `around` has added. */
  prepared?: unknown;
}

export interface OperationResult {
  /** The HTTP status; 200 if absent. */
  status?: number;
  body: unknown;
  /** The body as JSON text, if a payload in it must keep its numbers as they were sent. */
  json?: string;
}

export function jsonResult(json: string): OperationResult {
  return {
    json,
    get body() {
      return JSON.parse(json);
    },
  };
}

export interface Operation<P extends TObject = TObject, Q extends TObject = TObject, B extends TSchema = TSchema> {
  /** Such as `topics.describe`. It is part of the wire protocol. */
  name: string;
  method: 'GET' | 'PUT' | 'POST' | 'DELETE';
  /** Such as `/v1/topics/:topic`. */
  path: string;
  summary: string;
  /** Who may call it at all: any credential, one of a tenant, the admin key, or the admin and metrics keys. */
  access: 'any' | 'tenant' | 'admin' | 'metrics';
  params?: P;
  /** Every object in `query` and `body` refuses unknown fields. An absent schema allows no fields. */
  query?: Q;
  /** A missing body counts as `{}`. */
  body?: B;
  /**
   * If set, the body is a string.
   * Over HTTP it is sent as it is, with this content type, and may be as large as a batch.
   */
  textBody?: string;
  response: TSchema;
  /** Gets input that fits the schemas, and checks grants itself. */
  run(request: OperationRequest<Static<P>, Static<Q>, Static<B>>): Promise<OperationResult>;
  /** Is called in place of `run`, always on the node that took the request. It is for what must not leave that node. */
  around?(
    request: OperationRequest<Static<P>, Static<Q>, Static<B>>,
    run: Operation<P, Q, B>['run'],
  ): Promise<OperationResult>;
}

/** Types `run` from the schemas, and gives back an operation that fits in a list with the others. */
export function defineOperation<P extends TObject, Q extends TObject, B extends TSchema>(
  operation: Operation<P, Q, B>,
): Operation {
  return operation as unknown as Operation;
}
