/**
 * The grants of an identity provider's tokens: one template, in which `{subject}` stands for each token's subject.
 *
 * Invariant: a subject fills exactly one segment, and no two subjects fill it alike.
 */
import { segment } from '../../../sdk/messages/segment.js';
import type { Grants } from '../../../sdk/protocol/api.js';
import { quote } from '../../../sdk/protocol/errors.js';
import { invalidRequest } from '../api/errors.js';
import { normalizeGrant } from './grants.js';

const PLACEHOLDER = '{subject}';
/** A user's token never reaches past its own tenant, so these are all the actions that it can be granted. */
const ACTIONS = ['publish', 'subscribe', 'manage', 'delete', 'consume'];

function mapPatterns(grants: Grants, change: (pattern: string) => string): Grants {
  return Object.fromEntries(Object.entries(grants).map(([action, patterns]) => [action, patterns?.map(change)]));
}

/** Returns the template in NFC. `name` is the setting, for errors. */
export function checkGrantTemplate(template: unknown, name: string): Grants {
  const isEntry = ([action, patterns]: [string, unknown]): boolean =>
    ACTIONS.includes(action) && Array.isArray(patterns);
  if (
    !template ||
    typeof template !== 'object' ||
    Array.isArray(template) ||
    !Object.entries(template).every(isEntry)
  ) {
    throw invalidRequest(
      `${name} must be JSON such as {"subscribe": ["user.{subject}.**"]}, with a list for any of ${ACTIONS.join(', ')}.`,
    );
  }
  return mapPatterns(template, (text) => {
    let pattern: string;
    try {
      pattern = normalizeGrant(text);
    } catch (error) {
      throw invalidRequest(`${name}: ${(error as Error).message}`);
    }
    // Beside "box.{subject}", a grant of "box.{subject}-old" would give the user "ana" the box of the user "ana-old".
    if (pattern.split('.').every((part) => part === PLACEHOLDER || !/[{}]/.test(part))) return pattern;
    throw invalidRequest(`${name}: in ${quote(pattern)}, braces can only be ${PLACEHOLDER}, as a whole segment.`);
  });
}

/** A pattern that a long subject makes longer than any topic's name matches nothing, and does no harm. */
export function grantsFor(template: Grants, subject: string): Grants {
  const escaped = segment(subject);
  return mapPatterns(template, (pattern) => pattern.replaceAll(PLACEHOLDER, escaped));
}
