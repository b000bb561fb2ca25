/**
 * Checks topic names against a caller's `publish` grants, without decoding each name.
 *
 * Invariant: only `Caller.allows` decides. A name that it allows is widened to a pattern that it also allows, and later
 * names are matched against those patterns on their bytes.
 */
import type { Draft } from '../../../../storage/api/message.js';
import { Byte } from '../../../codec/json-scan.js';
import type { Caller } from '../../api/caller.js';

const STAR = 0x2a;
const MAX_PATTERNS = 16;
/** Widening costs several checks, so it is not done for a caller that publishes only a few messages. */
const WIDEN_AFTER_CHECKS = 8;

const grants = new WeakMap<Caller, PublishGrant>();

export class PublishGrant {
  readonly #caller: Caller;
  readonly #patterns: Buffer[] = [];
  #checks = 0;

  private constructor(caller: Caller) {
    this.#caller = caller;
  }

  static of(caller: Caller): PublishGrant {
    const grant = grants.get(caller) ?? new PublishGrant(caller);
    grants.set(caller, grant);
    return grant;
  }

  /** The draft's name must be valid and not reserved. */
  allows(draft: Draft): boolean {
    for (const pattern of this.#patterns) {
      if (matches(pattern, draft.topicBytes, draft.topicStart, draft.topicEnd)) return true;
    }
    const { topic } = draft;
    if (!this.#caller.allows('publish', topic)) return false;
    if (++this.#checks > WIDEN_AFTER_CHECKS && this.#patterns.length < MAX_PATTERNS) {
      this.#patterns.push(Buffer.from(this.#widen(topic)));
    }
    return true;
  }

  #widen(topic: string): string {
    const allows = (segments: string[]): boolean => this.#caller.allows('publish', segments.join('.'));
    let segments = topic.split('.');
    for (let kept = segments.length; kept >= 0; kept--) {
      const wider = [...segments.slice(0, kept), '**'];
      if (!allows(wider)) break;
      segments = wider;
    }
    for (const [index, segment] of segments.entries()) {
      if (segment !== '**' && allows(segments.with(index, '*'))) segments[index] = '*';
    }
    return segments.join('.');
  }
}

function matches(pattern: Buffer, name: Buffer, start: number, end: number): boolean {
  let at = start;
  for (let index = 0; index < pattern.length; index++) {
    const byte = pattern[index];
    if (byte === STAR) {
      if (index + 1 < pattern.length && pattern[index + 1] === STAR) return true;
      while (at < end && name[at] !== Byte.Dot) at++;
    } else if (at === end) {
      // Only a final `.**` can match nothing.
      return index + 3 === pattern.length && byte === Byte.Dot && pattern[index + 2] === STAR;
    } else if (name[at++] !== byte) return false;
  }
  return at === end;
}
