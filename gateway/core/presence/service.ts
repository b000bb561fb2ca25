/** Presence for every transport. It is held in memory only: each node owns its own sockets' part. */
import { normalizeTopic } from '../../../sdk/protocol/names.js';
import { Draft, Format } from '../../../storage/api/message.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import type { Services } from '../api/services.js';
import { checkTopic } from '../messaging/publish/draft-check.js';
import { requireAccess } from '../operations/run.js';
import { OwnEntries } from './own-entries.js';
import { Presence, type PresenceHost } from './presence.js';
import type { Relay } from './relay.js';
import { Rooms } from './rooms.js';
import type { Signals } from './signals.js';

interface Parts extends Pick<Services, 'config' | 'clock' | 'store' | 'scheduler' | 'sendBudget'> {
  signals: Pick<Signals, 'admit'>;
  messaging: Pick<PresenceHost, 'holdRight'>;
  relay: Relay | undefined;
}

/** Returns the name in NFC. Nobody can be present in a pattern or a reserved topic. */
export function checkRoomName(topic: string): string {
  const draft = Draft.of(normalizeTopic(topic), Buffer.alloc(0), Format.Bytes);
  checkTopic(draft);
  return draft.topic;
}

export class PresenceService {
  readonly rooms: Rooms;
  readonly #signals: Parts['signals'];
  readonly #host: PresenceHost;

  constructor({ config, clock, store, scheduler, sendBudget, signals, messaging, relay }: Parts) {
    const rooms = new Rooms(clock, relay);
    const entries = new OwnEntries({ clock, rooms, relay, budgetBytes: config.presenceBudgetBytes });
    const holdRight = messaging.holdRight.bind(messaging);
    this.rooms = rooms;
    this.#signals = signals;
    this.#host = { clock, store, scheduler, sendBudget, rooms, entries, relay, holdRight, lingering: new Map() };
  }

  /** `data` is JSON, or empty for none. The caller must end the result, or let it linger. */
  async enter(caller: Caller, topic: string, data: Buffer): Promise<Presence> {
    requireAccess(caller, 'tenant');
    const presence = new Presence(this.#host, caller, checkRoomName(topic));
    await presence.enter(data.length > 0 ? await this.admitData(caller, topic, data) : undefined);
    return presence;
  }

  /** Others see the data, so it is checked and charged as a signal. Returns what to pass to `Presence.show`. */
  async admitData(caller: Caller, topic: string, data: Buffer): Promise<string | undefined> {
    const { payload } = await this.#signals.admit(
      caller,
      Draft.of(topic, data, data.length > 0 ? Format.Json : Format.Bytes),
    );
    if (caller.subject === undefined) {
      throw invalidRequest('A key has no subject, so it can watch presence but has no data. Use a token.');
    }
    return payload.length > 0 ? payload.toString() : undefined;
  }

  /** Call it when the sockets have closed. */
  close(): void {
    for (const presence of this.#host.lingering.values()) presence.end();
  }
}
