/** One member of a Kafka group: what it has sent, the request that it waits on, and its session. */
import type { Clock } from '../../../storage/api/clock.js';
import type { Party } from '../../scheduling/party.js';
import type { SharedMemory } from '../../scheduling/shared-memory.js';
import type { KafkaMemberFact } from '../control/facts.js';
import { type Join, type Joined, type Protocol, type Refusal, type Synced, subscribedTopics } from './protocol.js';

export const NOTHING: Uint8Array = new Uint8Array(0);
/** What a member, or one of its protocols, costs in memory beside its metadata, roughly. */
const OVERHEAD_BYTES = 1024;

/** Memory that counts toward a party's share until it is replaced or released. */
export class Holding {
  readonly #memory: SharedMemory;
  #held: { party: Party; bytes: number } | undefined;

  constructor(memory: SharedMemory) {
    this.#memory = memory;
  }

  /** Returns false, and keeps what it held, if the party has no room for that much instead. */
  replace(party: Party, bytes: number): boolean {
    const old = this.#held;
    this.release();
    const fits = this.#memory.heldBytes(party) + bytes <= this.#memory.shareBytes(party) || bytes <= (old?.bytes ?? 0);
    this.#held = fits ? { party, bytes } : old;
    if (this.#held) this.#memory.count(this.#held.party, this.#held.bytes);
    return fits;
  }

  release(): void {
    if (this.#held) this.#memory.count(this.#held.party, -this.#held.bytes);
    this.#held = undefined;
  }
}

export class Member {
  fact: KafkaMemberFact;
  clientId = '';
  clientHost = '';
  /** Empty for a member that was restored from its fact, until it joins again. */
  protocols: Protocol[] = [];
  assignment = NOTHING;
  joining: ((answer: Joined | Refusal) => void) | undefined;
  syncing: ((answer: Synced | Refusal) => void) | undefined;
  readonly #clock: Clock;
  readonly #holding: Holding;
  readonly #expired: () => void;
  #cancelExpiry: (() => void) | undefined;

  constructor(fact: KafkaMemberFact, { clock, memory }: { clock: Clock; memory: SharedMemory }, expired: () => void) {
    this.fact = fact;
    this.#clock = clock;
    this.#holding = new Holding(memory);
    this.#expired = expired;
  }

  /** Takes on what a request to join says. Returns false if the party has no room for it. */
  update(party: Party, join: Join): boolean {
    const bytes = join.protocols.reduce((sum, { metadata }) => sum + OVERHEAD_BYTES + metadata.length, OVERHEAD_BYTES);
    if (!this.#holding.replace(party, bytes)) return false;
    this.fact = { ...this.fact, sessionTimeoutMs: join.sessionTimeoutMs, rebalanceTimeoutMs: join.rebalanceTimeoutMs };
    this.clientId = join.clientId;
    this.clientHost = join.clientHost;
    // Copies, so that the request's buffer can be freed.
    this.protocols = join.protocols.map(({ name, metadata }) => ({ name, metadata: new Uint8Array(metadata) }));
    return true;
  }

  metadataFor(protocol: string): Uint8Array | undefined {
    return this.protocols.find(({ name }) => name === protocol)?.metadata;
  }

  hasProtocols(protocols: Protocol[]): boolean {
    const same = ({ name, metadata }: Protocol, index: number): boolean =>
      name === protocols[index].name && Buffer.compare(metadata, protocols[index].metadata) === 0;
    return protocols.length === this.protocols.length && this.protocols.every(same);
  }

  /** Undefined if its metadata for the protocol is not a consumer's subscription. */
  topicsFor(protocol: string): string[] | undefined {
    return subscribedTopics(this.metadataFor(protocol) ?? NOTHING);
  }

  /** Starts its session anew. A member that waits for an answer cannot send heartbeats, so it does not expire. */
  heard(): void {
    this.#cancelExpiry?.();
    if (!this.joining && !this.syncing)
      this.#cancelExpiry = this.#clock.after(this.fact.sessionTimeoutMs, this.#expired);
  }

  /** Refuses the request that it waits on, if there is one. */
  refuse(refusal: Refusal): void {
    const waiting = this.joining ?? this.syncing;
    this.joining = this.syncing = undefined;
    waiting?.(refusal);
    if (waiting) this.heard();
  }

  end(refusal: Refusal): void {
    this.refuse(refusal);
    this.#cancelExpiry?.();
    this.#holding.release();
  }
}
