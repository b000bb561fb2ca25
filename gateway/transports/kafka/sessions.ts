/** The open connections of each client. A consumer commits on one of them what it has fetched on another. */
import { shorten } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../../core/api/caller.js';
import type { Core } from '../../core/api/core.js';
import { SharedMemory } from '../../scheduling/shared-memory.js';
import { FetchProgress } from './fetch-progress.js';
import type { Session } from './handler.js';
import { TopicLives } from './topic-lives.js';
import { MemoryAccount } from './topic-memory.js';

/** A client's id is kept for each of its members, even after they have left. */
export const MAX_CLIENT_ID_LENGTH = 255;

export class Sessions {
  readonly #byClient = new Map<string, Set<Session>>();
  readonly #memory: SharedMemory;
  readonly #clock: Core['clock'];

  constructor({ config, clock }: Pick<Core, 'config' | 'clock'>) {
    this.#memory = new SharedMemory(config.selectionBudgetBytes);
    this.#clock = clock;
  }

  open({ tenant, actor, subject }: Caller, clientId: string, clientHost: string): Session {
    const client = JSON.stringify([tenant.id, actor, shorten(clientId, MAX_CLIENT_ID_LENGTH), clientHost]);
    const memory = new MemoryAccount(this.#memory, { tenant: { id: tenant.id }, subject });
    const lives = new TopicLives(memory, this.#clock);
    const session: Session = { client, lives, memory, progress: new FetchProgress(), onClose: [] };
    this.#byClient.set(client, (this.#byClient.get(client) ?? new Set()).add(session));
    return session;
  }

  like({ client }: Pick<Session, 'client'>): Iterable<Session> {
    return this.#byClient.get(client) ?? [];
  }

  close(session: Session): void {
    for (const closed of session.onClose) closed();
    session.memory.close();
    const own = this.#byClient.get(session.client);
    if (own?.delete(session) && own.size === 0) this.#byClient.delete(session.client);
  }
}
