/** Runs an operation for any transport. Nothing reaches `run` before its access and its schemas have been checked. */

import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Scheduler } from '../../scheduling/scheduler.js';
import type { Caller } from '../api/caller.js';
import type { Operation, OperationResult } from './operation.js';
import { checkBody, checkParameters } from './schema-check.js';

/** As the client sent it. Absent parts count as `{}`, and a parameter may be text where a number or a flag is due. */
export interface Invocation {
  caller: Caller;
  connection?: string;
  params?: unknown;
  query?: unknown;
  body?: unknown;
  signal: AbortSignal;
}

/** Throws `forbidden` unless this kind of credential may make a request with that access. */
export function requireAccess(caller: Caller, access: Operation['access']): void {
  if (access === 'any' || caller.kind === 'admin' || (access === 'metrics' && caller.kind === 'metrics')) return;
  if (access === 'tenant' && caller.kind !== 'metrics') return;
  const needed = { tenant: 'a key or a token', admin: 'the admin key', metrics: 'the admin key or the metrics key' };
  throw new TopicmuxError('forbidden', `This credential cannot make this request. Use ${needed[access]}.`);
}

/** A listing is costly to make and large to send, however small its request. */
export function isListing({ query }: Operation): boolean {
  return query !== undefined && 'after' in query.properties;
}

export async function invokeOperation(
  operation: Operation,
  invocation: Invocation,
  scheduler: Scheduler,
): Promise<OperationResult> {
  const { caller, connection, signal } = invocation;
  if (isListing(operation)) await scheduler.takeTurn(caller);
  caller.assertValid();
  requireAccess(caller, operation.access);
  const request = {
    caller,
    connection,
    params: checkParameters(operation.params, invocation.params, 'path parameter'),
    query: checkParameters(operation.query, invocation.query, 'query parameter'),
    body: checkBody(operation.body, invocation.body),
    signal,
  };
  return operation.around ? operation.around(request, operation.run) : operation.run(request);
}
