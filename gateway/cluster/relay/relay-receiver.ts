/** Takes the other nodes' signals, presence and interests. A node's items end when it has been silent for a lease. */
import { type Clock, systemClock } from '../../../storage/api/clock.js';
import { type Rooms, roomKey } from '../../core/presence/rooms.js';
import type { Signals } from '../../core/presence/signals.js';
import type { RelayBatch, RelayItem } from '../links/calls.js';
import { Interests } from './interests.js';
import type { RelaySender } from './relay-sender.js';

const LEASE_MS = 10_000;

interface Parts {
  rooms: Rooms;
  signals: Pick<Signals, 'receive'>;
  relay: Pick<RelaySender, 'heard' | 'forget'>;
  clock?: Clock;
}

/** One run of another node. */
interface Sender {
  sequence: number;
  items: Map<string, RelayItem>;
  interests: Interests;
  /** While it sends all its items again: those that it has not repeated yet. */
  unconfirmed: Set<string>;
  cancelLease?: () => void;
}

export class RelayReceiver {
  readonly #parts: Parts;
  readonly #senders = new Map<string, Sender>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Returns false if it does not hold the sender's earlier items, which must then all be sent again. */
  receive(batch: RelayBatch): boolean {
    const { signals, relay, clock = systemClock } = this.#parts;
    const { run, sequence, restart, complete, changes } = batch;
    for (const { sender, signal } of batch.signals) signals.receive(sender, signal);
    const known = this.#senders.get(run);
    // A batch that its sender gave up on can come after the one that replaced it.
    if (known ? sequence < known.sequence : !restart) return false;
    const sender: Sender = known ?? { sequence, items: new Map(), interests: new Interests(), unconfirmed: new Set() };
    this.#senders.set(run, sender);
    sender.sequence = sequence;
    if (restart) sender.unconfirmed = new Set(sender.items.keys());
    const rooms: string[] = [];
    for (const [id, item] of changes) this.#apply(sender, id, item, rooms);
    if (complete) for (const id of sender.unconfirmed) this.#apply(sender, id, undefined, rooms);
    sender.interests.known ||= complete;
    relay.heard(batch, sender.interests, rooms);
    sender.cancelLease?.();
    sender.cancelLease = clock.after(LEASE_MS, () => this.#forget(run, sender));
    return true;
  }

  close(): void {
    for (const [run, sender] of this.#senders) this.#forget(run, sender);
  }

  /** Adds to `rooms` one in which the sender has gained or lost interest. */
  #apply({ items, interests, unconfirmed }: Sender, id: string, item: RelayItem | undefined, rooms: string[]): void {
    const before = items.get(id);
    const changed = item ?? before;
    unconfirmed.delete(id);
    if (item) items.set(id, item);
    else items.delete(id);
    if (!changed) return;
    if ('subject' in changed) this.#parts.rooms[item ? 'set' : 'delete'](changed);
    else if (!item || !before) {
      interests.set(changed, item !== undefined);
      if (changed[0] === 'room') rooms.push(roomKey(changed[1], changed[2]));
    }
  }

  #forget(run: string, sender: Sender): void {
    sender.cancelLease?.();
    this.#senders.delete(run);
    this.#parts.relay.forget(sender.interests);
    for (const item of sender.items.values()) if ('subject' in item) this.#parts.rooms.delete(item);
  }
}
