/** Receipts as users see them: read by id, waited for, and announced on `$deletions`. */
import { EventEmitter } from 'node:events';
import type { Receipt, ReceiptTarget } from '../../../sdk/protocol/api.js';
import { sleep } from '../../../storage/api/clock.js';
import { Draft, Format } from '../../../storage/api/message.js';
import type { Services } from '../api/services.js';
import { COUNTERS, NO_TENANT, numberKey, RECEIPTS, type ReceiptFact, TENANTS } from '../control/facts.js';
import type { EventRef, IdCipher } from '../control/id-cipher.js';

export const DELETIONS_TOPIC = '$deletions';

/** Where a receipt is kept. */
export type ReceiptRef = Pick<EventRef, 'tenant' | 'number'>;

interface Parts extends Pick<Services, 'clock' | 'log' | 'store'> {
  cipher: IdCipher;
  publishInternal(tenant: number, drafts: Draft[]): Promise<void>;
}

/** The names and patterns that a deletion reaches. A `delete` grant must cover them all. */
export function patternsOf(target: ReceiptTarget): string[] {
  if ('topic' in target) return [target.topic];
  if ('topics' in target) return target.topics;
  return [target.kind === 'pattern' ? target.pattern : '**'];
}

export class Receipts {
  readonly #parts: Parts;
  /** Emits a receipt's key when `erased` is durable. */
  readonly #erased = new EventEmitter().setMaxListeners(0);

  /** It watches the control partition for as long as that is open. */
  constructor(parts: Parts) {
    this.#parts = parts;
    RECEIPTS.watch(parts.store.control, ({ key, value }) => {
      if (value?.erasedAt !== null) this.#erased.emit(key);
    });
  }

  get({ tenant, number }: ReceiptRef): ReceiptFact | undefined {
    return RECEIPTS.get(this.#parts.store.control, tenant, numberKey(number));
  }

  present({ tenant, number }: ReceiptRef, fact: ReceiptFact): Receipt {
    const { clock, store, cipher } = this.#parts;
    const { target, requestedBy, requestedAt, eraseBy, erasedAt, bytesReclaimed, covered } = fact;
    const begun = number <= (COUNTERS.get(store.control, NO_TENANT, 'erasing') ?? 0);
    const state = erasedAt !== null ? 'erased' : begun ? 'erasing' : 'tombstoned';
    return {
      id: cipher.eventId({ tenant, number, at: requestedAt }),
      tenant: fact.tenant ?? this.#nameOf(tenant),
      target,
      state,
      requestedBy,
      requestedAt,
      eraseBy,
      erasedAt,
      overdue: (erasedAt ?? clock.now()) > eraseBy,
      progress: state === 'erased' ? 1 : 0,
      topics: covered?.topics ?? null,
      messages: covered?.messages ?? null,
      bytesReclaimed,
    };
  }

  /** For a receipt of format 1. A deleted tenant's last receipt is that of its own deletion, which names it. */
  #nameOf(tenant: number): string {
    const { control } = this.#parts.store;
    const live = TENANTS.get(control, tenant, '');
    if (live) return live.name;
    const target = RECEIPTS.list(control, tenant, { descending: true, limit: 1 })[0]?.value.target;
    return target?.kind === 'tenant' ? target.tenant : '(deleted)';
  }

  /** Resolves when the receipt is erased, the time is up or `signal` aborts. */
  async waitUntilErased(ref: ReceiptRef, waitMs: number, signal: AbortSignal): Promise<void> {
    if (this.get(ref)?.erasedAt !== null) return;
    const erased = new AbortController();
    const wake = (): void => erased.abort();
    this.#erased.once(numberKey(ref.number), wake);
    await sleep(this.#parts.clock, waitMs, AbortSignal.any([signal, erased.signal]));
    this.#erased.off(numberKey(ref.number), wake);
  }

  /**
   * Publishes each receipt, as it is now, to its tenant. After a crash or a failed write, one may be announced again.
   * A failure is logged: it must not hold up erasure.
   */
  async announce(refs: ReceiptRef[]): Promise<void> {
    const { store, log, publishInternal } = this.#parts;
    const drafts = new Map<number, Draft[]>();
    for (const ref of refs) {
      const fact = this.get(ref);
      if (!fact || !TENANTS.get(store.control, ref.tenant, '')) continue;
      const receipt = this.present(ref, fact);
      const draft = Draft.of(DELETIONS_TOPIC, Buffer.from(JSON.stringify(receipt)), Format.Json, { key: receipt.id });
      drafts.set(ref.tenant, [...(drafts.get(ref.tenant) ?? []), draft]);
    }
    const publish = async ([tenant, batch]: [number, Draft[]]): Promise<void> => {
      try {
        await publishInternal(tenant, batch);
      } catch (error) {
        if (TENANTS.get(store.control, tenant, '')) log.warn(`Could not publish to ${DELETIONS_TOPIC}`, { error });
      }
    };
    await Promise.all([...drafts].map(publish));
  }
}
