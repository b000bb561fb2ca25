/**
 * Decides which drafts of one batch a caller with grants may publish.
 *
 * Making an error costs more than storing a message, so a batch makes only a few: its first refusals name their topics,
 * and the later ones share an error that does not.
 */
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { Draft } from '../../../../storage/api/message.js';
import type { PublishBatch } from '../../../../storage/api/partition.js';
import type { Caller } from '../../api/caller.js';
import { notGranted } from '../../auth/grants.js';
import { PublishGrant } from './publish-grant.js';

const NAMED_REFUSALS = 8;
const NO_GRANT = 'No "publish" grant covers the topic.';
const NO_SEAL = 'A token needs a "manage" grant to seal a topic. Leave "final" out, or use a key.';
const NO_TIME = 'A token cannot give a message its time. Leave "timestamp" out, or use a key.';
const NOT_SUBJECT = 'A token publishes as its own subject. Leave "publisher" out, or use a key.';

export class PublishRights {
  readonly #caller: Caller;
  readonly #grant: PublishGrant;
  #shared: Map<string, TopicmuxError> | undefined;
  #namesLeft: number;
  #needMembership: Set<Draft> | undefined;

  constructor(caller: Caller, namesAll = false) {
    this.#namesLeft = namesAll ? Infinity : NAMED_REFUSALS;
    this.#caller = caller;
    this.#grant = PublishGrant.of(caller);
  }

  /** The draft's name must be valid and not reserved. */
  refusalOf(draft: Draft): TopicmuxError | undefined {
    const caller = this.#caller;
    if (!this.#grant.allows(draft)) {
      if (!caller.member || !caller.allowsAsMember('publish', draft.topic)) {
        return this.#namesLeft-- > 0 ? notGranted('publish', draft.topic) : this.#sharedError(NO_GRANT);
      }
      this.#needMembership = (this.#needMembership ?? new Set()).add(draft);
    }
    const { options } = draft;
    if (caller.subject === undefined || options === undefined) return undefined;
    if (options.final === true && !caller.allows('manage', draft.topic)) return this.#sharedError(NO_SEAL);
    if (options.timestamp !== undefined) return this.#sharedError(NO_TIME);
    const isForeign = typeof options.publisher === 'string' && options.publisher !== caller.subject;
    return isForeign ? this.#sharedError(NOT_SUBJECT) : undefined;
  }

  /** Which of a partition's drafts only a membership can allow. The partition decides on those. */
  asMember(drafts: readonly Draft[]): PublishBatch['asMember'] {
    const needing = this.#needMembership;
    if (!needing) return undefined;
    const indexes = drafts.flatMap((draft, index) => (needing.has(draft) && !draft.refused ? index : []));
    return { subject: this.#caller.subject as string, indexes };
  }

  #sharedError(message: string): TopicmuxError {
    this.#shared ??= new Map();
    let error = this.#shared.get(message);
    if (!error) {
      error = new TopicmuxError('forbidden', message);
      this.#shared.set(message, error);
    }
    return error;
  }
}
