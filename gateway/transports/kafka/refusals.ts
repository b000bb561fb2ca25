/** Finds the refusals in an answer, for the log. Many of them are only a code, and never were an error. */
import { type ErrorCode, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { RequestTrace } from '../../core/api/request-trace.js';
import { Code, codeName } from './errors.js';

const NEAREST: Record<number, ErrorCode> = {
  [Code.OFFSET_OUT_OF_RANGE]: 'cursor_expired',
  [Code.UNKNOWN_TOPIC_OR_PARTITION]: 'topic_not_found',
  [Code.UNKNOWN_TOPIC_ID]: 'topic_not_found',
  [Code.LEADER_NOT_AVAILABLE]: 'unavailable',
  [Code.INVALID_TOPIC_EXCEPTION]: 'invalid_topic',
  [Code.TOPIC_AUTHORIZATION_FAILED]: 'forbidden',
  [Code.GROUP_AUTHORIZATION_FAILED]: 'forbidden',
  [Code.POLICY_VIOLATION]: 'conflict',
};

/** The trace passes over the codes that it has logged already. */
export function logRefusals(trace: RequestTrace, response: object): void {
  const codes = new Set<number>();
  collectCodes(response, codes);
  // That one is a step of joining a group.
  for (const code of [Code.NONE, Code.MEMBER_ID_REQUIRED]) codes.delete(code);
  for (const code of codes) {
    trace.explain(new TopicmuxError(NEAREST[code] ?? 'invalid_request', codeName(code)), codeName(code));
  }
}

function collectCodes(part: unknown, codes: Set<number>): void {
  if (typeof part !== 'object' || part === null || ArrayBuffer.isView(part)) return;
  if ('errorCode' in part && typeof part.errorCode === 'number') codes.add(part.errorCode);
  for (const value of Object.values(part)) collectCodes(value, codes);
}
