/**
 * A correction deletes, so it takes the right to delete. Only a member may replace its own messages without that, and
 * only where the key that made its token may delete: a key can make a token for any subject.
 */
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { Draft, DraftOptions } from '../../../../storage/api/message.js';
import type { Caller } from '../../api/caller.js';
import type { CoreConfig } from '../../api/config.js';
import { authorOf } from '../../audit/audit.js';
import { requireDeletionAllowed } from '../../deletions/deletions.js';
import type { QuotaKeeper } from '../../tenants/quotas.js';

interface Parts {
  config: CoreConfig;
  quotas: Pick<QuotaKeeper, 'admitCorrection'>;
}

const NO_DELETE =
  'No "delete" grant covers the topic. Without one, only a member\'s token can use "replaces", and only if the key that made it has one.';

/** Decides on the corrections of one batch, which share their errors: making one costs more than a publish. */
export class CorrectionRights {
  readonly #caller: Caller;
  readonly #refusal: TopicmuxError | undefined;
  #forbidden: TopicmuxError | undefined;

  constructor(parts: Parts, caller: Caller) {
    this.#caller = caller;
    try {
      requireDeletionAllowed(parts);
      parts.quotas.admitCorrection(caller);
    } catch (error) {
      if (!(error instanceof TopicmuxError)) throw error;
      this.#refusal = error;
    }
  }

  /** Unless it refuses the draft, it marks it for its partition, which knows whose message is being replaced. */
  refusalOf(draft: Draft): TopicmuxError | undefined {
    const caller = this.#caller;
    const ownOnly = !caller.allows('delete', draft.topic);
    if (ownOnly && !caller.allowsAsMember('delete', draft.topic)) {
      this.#forbidden ??= new TopicmuxError('forbidden', NO_DELETE);
      return this.#forbidden;
    }
    (draft.options as DraftOptions).corrector = { author: authorOf(caller), ownOnly };
    return this.#refusal;
  }
}
