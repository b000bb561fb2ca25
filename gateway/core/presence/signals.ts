/**
 * Checks signals, and hands them to the readers of their topics. Nothing here reaches the log or the disk.
 *
 * Invariant: a party's signals are handed out in order and in that party's turns, so a large audience costs the sender
 * and nobody else. Those that wait share one budget.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { MAX_SIGNAL_BYTES, signalTooLarge } from '../../../sdk/protocol/presence.js';
import type { Draft } from '../../../storage/api/message.js';
import { InOrder } from '../../scheduling/in-order.js';
import { type Party, partyName } from '../../scheduling/party.js';
import { SharedMemory } from '../../scheduling/shared-memory.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import type { Services } from '../api/services.js';
import type { SentSignal } from '../api/signal.js';
import { requireRight } from '../auth/rights.js';
import { checkContent, checkTopic } from '../messaging/publish/draft-check.js';
import type { MessagingService } from '../messaging/service.js';
import { requireAccess } from '../operations/run.js';
import type { QuotaKeeper } from '../tenants/quotas.js';
import { queuedBytesOf, type Relay } from './relay.js';

const WAITING_BYTES = 32 * 2 ** 20;

interface Parts extends Pick<Services, 'config' | 'store' | 'scheduler' | 'log'> {
  messaging: Pick<MessagingService, 'visitSignalReaders'>;
  quotas: Pick<QuotaKeeper, 'admit'>;
  relay: Relay | undefined;
}

export class Signals {
  readonly #parts: Parts;
  readonly #waiting = new SharedMemory(WAITING_BYTES);
  readonly #order = new InOrder();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Resolves when this node's readers have been sent it, and it is on its way to the other nodes. */
  async send(caller: Caller, draft: Draft): Promise<SentSignal> {
    const signal = await this.admit(caller, draft);
    if (this.#waiting.isOverShare(caller)) {
      const message = 'Too many signals are waiting to be delivered. Send fewer at a time.';
      throw new TopicmuxError('rate_limited', message, { retryAfterMs: 100 });
    }
    const sender = { tenant: { id: caller.tenant.id }, subject: caller.subject };
    await this.#deliver(sender, signal, this.#parts.relay?.signal(sender, signal));
    return signal;
  }

  /** Takes a signal that another node has admitted. It is dropped if too many of its sender's are waiting. */
  receive(sender: Party, signal: SentSignal): void {
    if (this.#waiting.isOverShare(sender)) return;
    // A copy, because the payload points into a whole batch.
    this.#deliver(sender, { ...signal, payload: Buffer.from(signal.payload) }).catch((error: unknown) =>
      this.#parts.log.error('Could not deliver a signal from another node', { error }),
    );
  }

  /** Checks the draft and the right to publish, and charges the rates. */
  async admit(caller: Caller, draft: Draft): Promise<SentSignal> {
    const { config, store, quotas, relay } = this.#parts;
    requireAccess(caller, 'tenant');
    checkTopic(draft);
    if (draft.payloadEnd - draft.payloadStart > MAX_SIGNAL_BYTES) throw signalTooLarge();
    const { publisher = caller.subject, contentType: _, ...others } = draft.options ?? {};
    const [other] = Object.keys(others);
    if (other) throw invalidRequest(`A signal is not stored, so it cannot have "${other}". Leave that out.`);
    checkContent(draft, config.limits, undefined);
    if (caller.subject !== undefined && publisher !== caller.subject) {
      throw new TopicmuxError('forbidden', 'A token signals as its own subject. Leave "publisher" out, or use a key.');
    }
    const { topic, format } = draft;
    const payload = Buffer.from(draft.payloadBytes.subarray(draft.payloadStart, draft.payloadEnd));
    await requireRight(store, caller, 'publish', topic);
    // This covers the readers too: a node takes a signal only once it knows of all the revocations that this one does.
    await relay?.confirm();
    caller.assertValid();
    quotas.admit(caller, 1, payload.length);
    return { type: 'signal', topic, publisher, format, contentType: draft.options?.contentType, payload };
  }

  /** The signal counts as waiting until `relayed` has resolved too. */
  async #deliver(sender: Party, signal: SentSignal, relayed?: Promise<void>): Promise<void> {
    const { scheduler, messaging } = this.#parts;
    const bytes = queuedBytesOf(signal);
    this.#waiting.count(sender, bytes);
    const handOut = (): Promise<void> =>
      messaging.visitSignalReaders(sender.tenant.id, signal.topic, async (readers) => {
        await scheduler.takeTurn(sender);
        for (const reader of readers) {
          reader.signal(signal);
          if (scheduler.turnIsOver()) await scheduler.takeTurn(sender);
        }
      });
    try {
      await this.#order.run(partyName(sender), handOut);
      await relayed;
    } finally {
      this.#waiting.count(sender, -bytes);
    }
  }
}
