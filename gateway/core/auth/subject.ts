import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Limits } from '../api/config.js';
import { invalidRequest } from '../api/errors.js';

/** A subject becomes the publisher of messages, so it has the same limits. */
export function checkSubject(subject: string, { keyBytes }: Pick<Limits, 'keyBytes'>): void {
  if (Buffer.byteLength(subject) > keyBytes) {
    throw new TopicmuxError('too_large', `A subject can be at most ${keyBytes} bytes. Use a shorter id.`);
  }
  if (/\p{Cs}/u.test(subject)) throw invalidRequest('The subject is not valid Unicode.');
}
