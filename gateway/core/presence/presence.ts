/**
 * One socket's presence in one topic: its subject's entry, and its view of the others. A key has no subject, so it
 * only watches.
 *
 * Invariant: it holds the right to read for as long as it lasts, the grace after its socket included, and ends the
 * moment that right does. Its data is removed when the right to publish ends.
 */
import { randomUUID } from 'node:crypto';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../api/caller.js';
import type { Services } from '../api/services.js';
import { requireRight } from '../auth/rights.js';
import type { RightWatcher } from '../messaging/read/held-right.js';
import type { OwnEntries } from './own-entries.js';
import type { HeldInterests, Relay } from './relay.js';
import type { Room, RoomPlace } from './room.js';
import type { Rooms } from './rooms.js';

/** How long a subject stays present after its socket has closed, so that a reload does not show as leaving. */
export const GRACE_MS = 5000;
const PAGE_BYTES = 64 * 1024;

export interface PresenceHost extends Pick<Services, 'clock' | 'store' | 'scheduler' | 'sendBudget'> {
  rooms: Rooms;
  entries: OwnEntries;
  relay: Pick<Relay, 'confirm'> | undefined;
  /** Rejects unless the caller may read the topic, and calls back when it no longer may. The result cancels that. */
  holdRight(caller: Caller, topic: string, watcher: RightWatcher): Promise<() => void>;
  /** The presences that are in their grace, by the id of their entry. */
  lingering: Map<string, Presence>;
}

export class Presence {
  readonly topic: string;
  /** Resolves when it has ended, with the error if it was not left. */
  readonly ended: Promise<unknown>;
  readonly #host: PresenceHost;
  readonly #id = randomUUID();
  #caller: Caller;
  #resolveEnded!: (error: unknown) => void;
  #over = false;
  #data: string | undefined;
  #room: Room | undefined;
  #following: HeldInterests | undefined;
  #place: RoomPlace | undefined;
  /** Whether the next page need not wait for the room's next announcement. */
  #more = true;
  /** Set while a credential is being checked. */
  #checking: Promise<void> | undefined;
  #releaseRight: (() => void) | undefined;
  #cancelGrace: (() => void) | undefined;
  #resume: (() => void) | undefined;
  readonly #wake = (): void => this.#resume?.();

  constructor(host: PresenceHost, caller: Caller, topic: string) {
    this.#host = host;
    this.#caller = caller;
    this.topic = topic;
    this.ended = new Promise((resolve) => {
      this.#resolveEnded = resolve;
    });
  }

  /** Call it once. If it rejects, the presence has ended. */
  async enter(data: string | undefined): Promise<void> {
    const { rooms, lingering, relay } = this.#host;
    const { tenant, subject } = this.#caller;
    await relay?.confirm();
    await this.renew(this.#caller);
    this.#following = this.#over ? undefined : rooms.follow(tenant.id, this.topic);
    if (this.#following) await this.#following.ready;
    if (this.#over) throw await this.ended;
    try {
      this.show(data);
    } catch (error) {
      this.end(error);
      throw error;
    }
    this.#room = rooms.watch(tenant.id, this.topic, this.#wake);
    // It takes the place of those that the subject's closed sockets left, so a later `leave` shows at once.
    if (subject !== undefined) for (const { id } of this.#room.entriesOf(subject)) lingering.get(id)?.end();
  }

  /** Sets the subject's data, which must have been admitted as a signal. */
  show(data: string | undefined): void {
    const { tenant, subject } = this.#caller;
    if (this.#over || subject === undefined) return;
    this.#host.entries.set({ id: this.#id, tenant: tenant.id, topic: this.topic, subject, data });
    this.#data = data;
  }

  /** Continues under this credential, or ends if it may not read the topic. It never rejects. */
  renew(caller: Caller): Promise<void> {
    this.#caller = caller;
    this.#releaseRight?.();
    const isCurrent = (): boolean => this.#caller === caller && !this.#over;
    const lose = (error: unknown): void => {
      if (isCurrent()) this.end(error);
    };
    const check = async (): Promise<void> => {
      const release = await this.#host.holdRight(caller, this.topic, {
        onLost: lose,
        onChanged: () => void this.#checkData(caller).catch(lose),
      });
      if (!isCurrent()) return release();
      const stopWatching = caller.onInvalid(lose);
      this.#releaseRight = () => {
        this.#releaseRight = undefined;
        release();
        stopWatching();
      };
      caller.assertValid();
      await this.#checkData(caller);
    };
    const checking = check()
      .catch(lose)
      .then(() => {
        if (this.#checking === checking) this.#checking = undefined;
        this.#wake();
      });
    this.#checking = checking;
    return checking;
  }

  /**
   * Waits for the JSON of the next `PresencePage`, which at first is the start of the whole list. Resolves undefined
   * once it has ended. While `backlog` returns a promise, it waits for that. One call at a time.
   */
  async next(backlog: () => Promise<void> | undefined): Promise<string | undefined> {
    const { scheduler, sendBudget, relay } = this.#host;
    for (let room = this.#room; room; room = this.#room) {
      if (this.#checking || !(this.#more || room.announced > (this.#place?.version ?? 0))) {
        await this.#sleep();
        continue;
      }
      await scheduler.takeTurn(this.#caller);
      if (!this.#room || this.#checking) continue;
      const allowance = sendBudget.allowance(this.#caller);
      const crowded = backlog();
      if (crowded) await crowded;
      else if (allowance === 0) await this.#sleep().finally(sendBudget.onRoom(this.#caller, this.#wake));
      else {
        const page = room.page(this.#place, Math.min(allowance, PAGE_BYTES));
        this.#place = page.place;
        this.#more = page.more;
        // The page may be newer than a revocation, which ends this presence once the node has read it.
        const confirming = relay?.confirm();
        if (confirming) await confirming.catch((error: unknown) => this.end(error));
        return this.#room && page.json;
      }
    }
    return undefined;
  }

  /** Its socket has closed. The subject stays present for the grace. */
  linger(): void {
    if (this.#over || !this.#room || this.#caller.subject === undefined) {
      this.end();
      return;
    }
    this.#stopWatchingRoom();
    this.#host.lingering.set(this.#id, this);
    this.#cancelGrace = this.#host.clock.after(GRACE_MS, () => this.end());
  }

  end(error?: unknown): void {
    if (this.#over) return;
    this.#over = true;
    this.#releaseRight?.();
    this.#cancelGrace?.();
    this.#stopWatchingRoom();
    this.#host.lingering.delete(this.#id);
    this.#host.entries.delete(this.#id);
    this.#resolveEnded(error);
  }

  async #checkData(caller: Caller): Promise<void> {
    if (this.#data === undefined) return;
    try {
      await requireRight(this.#host.store, caller, 'publish', this.topic);
    } catch (error) {
      if (!(error instanceof TopicmuxError && error.code === 'forbidden')) throw error;
      if (this.#caller === caller) this.show(undefined);
    }
  }

  #sleep(): Promise<void> {
    return new Promise((resolve) => {
      this.#resume = resolve;
    });
  }

  #stopWatchingRoom(): void {
    this.#host.rooms.unwatch(this.#caller.tenant.id, this.topic, this.#wake);
    this.#following?.release();
    this.#room = undefined;
    this.#wake();
  }
}
