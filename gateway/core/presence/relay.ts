/** What a node of a cluster tells the others, so that their readers get it too. */
import type { Party } from '../../scheduling/party.js';
import type { SentSignal } from '../api/signal.js';
import type { PresenceEntry } from './room.js';

/** Something that a client of this node wants from the others. They send it nothing else. */
export type Interest =
  | readonly [kind: 'signals', tenant: number, pattern: string]
  /** The signals of the topics whose members are reading here. */
  | readonly [kind: 'members', tenant: number]
  | readonly [kind: 'room', tenant: number, topic: string];

export interface HeldInterests {
  /** Resolves when every node that answers acts on them, and has sent who is in the rooms. It never rejects. */
  ready: Promise<unknown>;
  /** Harmless to repeat. */
  release(): void;
}

export interface Relay {
  /**
   * Resolves when this node knows of every revocation that was answered before the call, and rejects if it cannot
   * find out. Undefined if it knows already.
   */
  confirm(): Promise<void> | undefined;
  want(interests: Interest[]): HeldInterests;
  /** Resolves when it is on its way. */
  signal(sender: Party, signal: SentSignal): Promise<void>;
  /** An entry of this node is new, or replaces the one with its id. */
  set(entry: PresenceEntry): void;
  delete(entry: PresenceEntry): void;
}

/** Roughly the memory that a signal takes while it waits in a queue. */
export function queuedBytesOf({ topic, payload }: SentSignal): number {
  return 1024 + topic.length + payload.length;
}
