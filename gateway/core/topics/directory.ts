/** Which topics a caller can use, for a transport whose clients ask that before they publish or read. */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { TopicBatch, TopicState } from '../../../storage/api/partition.js';
import { resolveSettings } from '../../../storage/api/rules.js';
import { partitionOfTopic } from '../../../storage/api/topic-hash.js';
import type { Action, Caller } from '../api/caller.js';
import type { Services } from '../api/services.js';
import type { IdCipher } from '../control/id-cipher.js';
import { listTopics, SEEING_ACTIONS } from './listing.js';
import { type PlacedStart, readEach } from './read-each.js';

/** Each of these would show a caller whether a topic exists, if it were used. */
const TOPIC_ACTIONS: Action[] = ['publish', 'subscribe', 'manage', 'delete'];
const TOPICS_IN_A_TURN = 1000;

/** A topic is `creatable` if it is missing, and the caller's first message would create it. */
export type TopicStanding = 'exists' | 'creatable' | 'missing' | TopicmuxError;

interface Parts extends Pick<Services, 'store' | 'scheduler'> {
  cipher: IdCipher;
}

/** It reads the same whether or not the topic exists. */
export function noAccess(): TopicmuxError {
  return new TopicmuxError('forbidden', 'No grant or membership of the credential covers the topic.');
}

/** The names given to it must be valid and in NFC. */
export class TopicDirectory {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async find(caller: Caller, names: readonly string[]): Promise<TopicStanding[]> {
    return (await this.describe(caller, names, TOPIC_ACTIONS)).map((state, index) => {
      if (state) return state instanceof TopicmuxError ? state : 'exists';
      return this.isCreatable(caller, names[index]) ? 'creatable' : 'missing';
    });
  }

  /** Each topic takes a grant of one of the `actions`, or a membership. A missing one gives undefined. */
  async describe(
    caller: Caller,
    names: readonly string[],
    actions: readonly Action[] = SEEING_ACTIONS,
  ): Promise<(TopicState | TopicmuxError | undefined)[]> {
    const { store, scheduler } = this.#parts;
    const tenant = caller.tenant.id;
    const ownHash = caller.member ? store.keyedHash(tenant, caller.subject as string) : undefined;
    const startOf = (topic: string): PlacedStart | undefined => {
      const granted = actions.some((action) => caller.allows(action, topic));
      if (!granted && !caller.allowsAsMember('subscribe', topic)) return undefined;
      const partition = partitionOfTopic(tenant, topic, store.partitions.length);
      return { topic, partition, offset: 0, maxBytes: 0, subjectHash: granted ? undefined : ownHash };
    };
    const found: (TopicState | TopicmuxError | undefined)[] = [];
    let forbidden: TopicmuxError | undefined;
    while (found.length < names.length) {
      if (found.length > 0) await scheduler.takeTurn(caller);
      const starts = names.slice(found.length, found.length + TOPICS_IN_A_TURN).map(startOf);
      const slices = (
        await readEach(
          store,
          tenant,
          starts.filter((start) => start !== undefined),
        )
      ).values();
      for (const start of starts) {
        const slice = start && (slices.next().value as TopicBatch | TopicmuxError);
        const state = slice instanceof TopicmuxError ? slice : slice?.state;
        const hidden = !state && (!start || start.subjectHash !== undefined);
        if (hidden) forbidden ??= noAccess();
        found.push(hidden ? forbidden : state);
      }
    }
    caller.assertValid();
    return found;
  }

  isCreatable(caller: Caller, topic: string): boolean {
    if (!caller.allows('publish', topic)) return false;
    return resolveSettings([this.#parts.store.inheritedSettings(caller.tenant.id, topic)]).autoCreate !== false;
  }

  /** The names of all the topics that the caller may see, a page in each of its turns. */
  async *list(caller: Caller): AsyncGenerator<string[]> {
    for (let after: string | null | undefined; after !== null; ) {
      await this.#parts.scheduler.takeTurn(caller);
      const { states, next } = await listTopics(this.#parts, caller, { prefix: '', after, limit: TOPICS_IN_A_TURN });
      caller.assertValid();
      yield states.map(({ topic }) => topic);
      after = next;
    }
  }
}
