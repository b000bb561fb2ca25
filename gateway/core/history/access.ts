/** An exact export shows, and its import sets, what no single grant covers. */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../api/caller.js';
import { requireAccess } from '../operations/run.js';

export function requireWholeTenant(caller: Caller): void {
  requireAccess(caller, 'tenant');
  // With no patterns, this checks only that the tenant exists.
  caller.require('subscribe', []);
  if (caller.kind !== 'token' && caller.unrestricted) return;
  throw new TopicmuxError('forbidden', 'An exact export and its import take a key without grants, or the admin key.');
}
