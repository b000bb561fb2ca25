/**
 * Gathers the one-message requests that a key makes in one turn of the event loop, and publishes them as one batch.
 * Most of a publish's cost is per batch. Each message is still checked, counted against rates and answered alone.
 */
import type { Draft } from '../../../storage/api/message.js';
import type { Caller } from '../../core/api/caller.js';
import type { Core } from '../../core/api/core.js';
import type { Acknowledgements } from '../../core/api/messaging.js';

const MAX_MESSAGES = 256;
/** A message that is larger than this gains nothing from company. */
const MAX_GATHERED_BYTES = 4096;

class Gathering {
  readonly drafts: Draft[] = [];
  send!: (acks: Promise<Acknowledgements>) => void;
  readonly acks = new Promise<Acknowledgements>((resolve) => {
    this.send = resolve;
  });
}

export class LonePublishes {
  readonly #core: Core;
  readonly #maxMessages: number;
  /** The callers' drafts in the order of their arrival. */
  #gatherings = new Map<Caller, Gathering>();

  constructor(core: Core) {
    const { batchMessages, requestBytes, headerBytes, keyBytes } = core.config.limits;
    this.#core = core;
    // A gathered batch is never larger than one that a client may send.
    const fitting = Math.ceil(requestBytes / (MAX_GATHERED_BYTES + headerBytes + 3 * keyBytes)) - 1;
    this.#maxMessages = Math.min(MAX_MESSAGES, batchMessages, fitting);
  }

  /** The draft's answer is at `index` of the acknowledgements. */
  add(caller: Caller, draft: Draft): { acks: Promise<Acknowledgements>; index: number } {
    // A token's work must be done in its subject's turn, which is now.
    if (caller.subject !== undefined || draft.payloadEnd - draft.payloadStart > MAX_GATHERED_BYTES) {
      this.flush();
      return { acks: this.#publish(caller, [draft]), index: 0 };
    }
    let gathering = this.#gatherings.get(caller);
    if (!gathering) {
      if (this.#gatherings.size === 0) setImmediate(() => this.flush());
      gathering = new Gathering();
      this.#gatherings.set(caller, gathering);
    }
    const count = gathering.drafts.push(draft);
    if (count >= this.#maxMessages) this.flush();
    return { acks: gathering.acks, index: count - 1 };
  }

  /** Publishes what was gathered. Call it before any other publish, so that pipelined requests keep their order. */
  flush(): void {
    const gatherings = this.#gatherings;
    if (gatherings.size === 0) return;
    this.#gatherings = new Map();
    for (const [caller, { drafts, send }] of gatherings) send(this.#publish(caller, drafts));
  }

  async #publish(caller: Caller, drafts: Draft[]): Promise<Acknowledgements> {
    return await this.#core.messaging.publish(caller, drafts, { atomic: false, separate: true });
  }
}
