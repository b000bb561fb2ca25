/**
 * The topics in which anyone is present or watches on this node. No other topic takes memory. In a cluster, a room also
 * has the other nodes' subjects for as long as it is followed.
 */
import { LRUCache } from 'lru-cache';
import type { Clock } from '../../../storage/api/clock.js';
import type { HeldInterests, Relay } from './relay.js';
import { type PresenceEntry, Room } from './room.js';

/** A room that was listed is followed for a while, so that the next page finds it here. */
const LISTED_MS = 10_000;
const MAX_LISTED_ROOMS = 1024;

export function roomKey(tenant: number, topic: string): string {
  return `${tenant} ${topic}`;
}

export class Rooms {
  readonly #clock: Clock;
  readonly #relay: Pick<Relay, 'want'> | undefined;
  readonly #rooms = new Map<string, Room>();
  readonly #listed = new LRUCache<string, HeldInterests>({
    max: MAX_LISTED_ROOMS,
    ttl: LISTED_MS,
    ttlAutopurge: true,
    dispose: (held) => held.release(),
  });

  constructor(clock: Clock, relay?: Pick<Relay, 'want'>) {
    this.#clock = clock;
    this.#relay = relay;
  }

  find(tenant: number, topic: string): Room | undefined {
    return this.#rooms.get(roomKey(tenant, topic));
  }

  /** Asks the other nodes for their subjects in the room. Undefined outside a cluster. */
  follow(tenant: number, topic: string): HeldInterests | undefined {
    return this.#relay?.want([['room', tenant, topic]]);
  }

  /** The room with the subjects of all nodes. */
  async findWhole(tenant: number, topic: string): Promise<Room | undefined> {
    const held = this.follow(tenant, topic);
    await held?.ready;
    if (held) this.#listed.set(roomKey(tenant, topic), held);
    return this.find(tenant, topic);
  }

  set(entry: PresenceEntry): void {
    this.#change(entry.tenant, entry.topic, (room) => room.set(entry));
  }

  delete(entry: PresenceEntry): void {
    this.#change(entry.tenant, entry.topic, (room) => room.delete(entry));
  }

  watch(tenant: number, topic: string, wake: () => void): Room {
    return this.#change(tenant, topic, (room) => room.watchers.add(wake));
  }

  unwatch(tenant: number, topic: string, wake: () => void): void {
    this.#change(tenant, topic, (room) => room.watchers.delete(wake));
  }

  #change(tenant: number, topic: string, change: (room: Room) => void): Room {
    const key = roomKey(tenant, topic);
    const room = this.#rooms.get(key) ?? new Room(this.#clock);
    change(room);
    if (room.count > 0 || room.watchers.size > 0) this.#rooms.set(key, room);
    else {
      room.close();
      this.#rooms.delete(key);
    }
    return room;
  }
}
