/**
 * Stores the lines of an exact export. Each step can be repeated, and then changes nothing.
 *
 * Groups and policies wait in spaces of their own until the import is complete: a group must hand out nothing before
 * then, and a policy that took effect without the others could expire what one of those keeps.
 */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { formatGeneration } from '../../../sdk/protocol/names.js';
import type { FactChange } from '../../../storage/api/control.js';
import type { DraftOptions } from '../../../storage/api/message.js';
import { Outcome, type Partition } from '../../../storage/api/partition.js';
import { topicHash } from '../../../storage/api/topic-hash.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest, locateError } from '../api/errors.js';
import type { ControlPlane } from '../control/control-plane.js';
import { type GroupFact, IMPORTED_GROUPS, IMPORTED_POLICIES, TENANTS } from '../control/facts.js';
import { noteDeadLetters } from '../groups/letter-flags.js';
import { MAX_GROUPS } from '../groups/manage.js';
import { type Refusal, refusalError } from '../messaging/publish/outcomes.js';
import { PolicyLoad } from '../tenants/policy-load.js';
import { missingTenant } from '../tenants/tenants.js';
import { storeView } from '../views/definition.js';
import { restoreCommits, restoreViewCommit } from './kafka-groups.js';
import type { Item, Items } from './parse.js';

type Run<Type extends keyof Items> = (Items[Type] & { line: number })[];

/** How many lines go to the partitions at once, which bounds their work in one turn of the event loop. */
const RUN_LINES = 2048;
/** Earlier than any life of a topic, so deleting the topic covers the dead letter, and deleting one offset does not. */
const ENDED_GENERATION = formatGeneration(0, 0);

export class Restore {
  readonly #plane: ControlPlane;
  readonly #caller: Caller;
  readonly #tenant: number;
  /** When the export began. */
  readonly #exportedAt: number;

  constructor(plane: ControlPlane, caller: Caller, exportedAt: number) {
    this.#plane = plane;
    this.#caller = caller;
    this.#tenant = caller.tenant.id;
    this.#exportedAt = exportedAt;
  }

  /** Each run of lines of one type is durable before the next begins. */
  async store(items: Item[]): Promise<void> {
    for (let first = 0, end = 1; first < items.length; first = end++) {
      const { type } = items[first];
      while (items[end]?.type === type && end - first < RUN_LINES) end++;
      this.#caller.assertValid();
      if (type !== 'end') await this.#stores[type](items.slice(first, end) as never);
    }
  }

  readonly #stores: { [Type in Exclude<keyof Items, 'end'>]: (run: Run<Type>) => Promise<void> } = {
    scheduled: (run) =>
      this.#spread(run, async (partition, own) => {
        const tenant = this.#tenant;
        await partition.restoreTopics(
          tenant,
          own.map(({ topic }) => ({ topic })),
        );
        const drafts = own.map(({ draft }) => draft);
        for (const draft of drafts) draft.hash = topicHash(tenant, draft.topicBytes, draft.topicStart, draft.topicEnd);
        const { outcomes, offsets } = await partition.publish({ tenant, drafts, atomic: false });
        const at = outcomes.findIndex((outcome) => outcome !== Outcome.Scheduled);
        if (at >= 0)
          throw locateError(refusalError(outcomes[at] as Refusal, offsets[at], new Map(), {}), { line: own[at].line });
      }),
    message: async (run) => {
      await this.#linkOrigins(run.filter(({ origins }) => origins));
      await this.#spread(run, (partition, own) =>
        partition.restoreMessages(
          this.#tenant,
          own.map(({ draft }) => draft),
          own.map(({ offset }) => offset),
        ),
      );
      await this.#endWaits(run);
    },
    group: async (run) => {
      for (const group of run) await this.#defineGroup(group);
    },
    viewCommit: async (run) => {
      for (const commit of run) await restoreViewCommit(this.#plane, this.#tenant, commit);
    },
    commit: async (run) => {
      // A topic without messages has had no line yet.
      await this.#spread(run, (partition, own) => partition.restoreTopics(this.#tenant, own));
      for (const name of new Set(run.map(({ group }) => group))) {
        const own = run.filter(({ group }) => group === name);
        await restoreCommits(this.#plane, this.#tenant, name, own);
      }
    },
    progress: (run) => this.#restoreProgress(run, (topics) => ({ topics })),
    redriven: (run) => this.#restoreProgress(run, (letters) => ({ topics: [], letters })),
    topic: (run) => this.#spread(run, (partition, own) => partition.restoreTopics(this.#tenant, own)),
    member: (run) =>
      this.#spread(run, async (partition, own) => {
        for (const [at, result] of (await partition.changeMembers(this.#tenant, own)).entries()) {
          if ('error' in result) throw locateError(TopicmuxError.fromJSON(result.error), { line: own[at].line });
        }
      }),
    policy: (run) => {
      const load = new PolicyLoad();
      const held = [...IMPORTED_POLICIES.scan(this.#plane.store.control, this.#tenant)].flat();
      for (const pattern of [...held.map(({ key }) => key), ...run.map(({ pattern }) => pattern)]) {
        load.requireRoom(pattern);
        load.set(pattern, true);
      }
      return this.write(run.map(({ pattern, settings }) => IMPORTED_POLICIES.set(this.#tenant, pattern, settings)));
    },
    view: async (run) => {
      for (const { name, settings } of run) await storeView(this.#plane, this.#caller, name, settings);
    },
  };

  /** A fact that was written behind the tenant's deletion would never be cleared. */
  async write(changes: FactChange[]): Promise<void> {
    const { control } = this.#plane.store;
    if (!TENANTS.get(control, this.#tenant, '')) throw missingTenant(this.#caller.tenant.name);
    await control.write(changes);
  }

  /** It waits for every partition even if one fails, so that nothing of a failed request is still under way. */
  async #spread<T extends { topic: string }>(
    items: T[],
    send: (partition: Partition, own: T[]) => Promise<unknown>,
  ): Promise<void> {
    const { store } = this.#plane;
    const shares = store.partitions.map((): T[] => []);
    for (const item of items) shares[store.partitionOf(this.#tenant, item.topic).index].push(item);
    const sent = shares.map((own, index) => own.length > 0 && send(store.partitions[index], own));
    for (const result of await Promise.allSettled(sent)) if (result.status === 'rejected') throw result.reason;
  }

  /** A message that fell due during the export is in it twice: as waiting, and as appended. */
  async #endWaits(run: Run<'message'>): Promise<void> {
    const tenant = this.#tenant;
    const late = run.flatMap(({ topic, draft }) => {
      const { id, publisher, timestamp = 0 } = draft.options as DraftOptions;
      return id !== undefined && timestamp >= this.#exportedAt
        ? { tenant, topic, id, publisher, ifDueBy: timestamp }
        : [];
    });
    await this.#spread(late, (partition, own) => Promise.all(own.map((each) => partition.cancelScheduled(each))));
  }

  async #restoreProgress<T extends { group: string; topic: string }>(
    run: T[],
    progressOf: (own: T[]) => Parameters<Partition['restoreProgress']>[1],
  ): Promise<void> {
    for (const name of new Set(run.map(({ group }) => group))) {
      const fact = IMPORTED_GROUPS.get(this.#plane.store.control, this.#tenant, name);
      if (!fact) throw invalidRequest(`The export has progress for ${quote(name)}, but no such group. Make it again.`);
      await this.#spread(
        run.filter(({ group }) => group === name),
        (partition, own) => partition.restoreProgress({ ...fact, tenant: this.#tenant }, progressOf(own)),
      );
    }
  }

  /** Points dead letters at the generations that their origins have here, so that deleting an origin covers them. */
  async #linkOrigins(letters: Run<'message'>): Promise<void> {
    if (letters.length === 0) return;
    await this.write(noteDeadLetters(this.#plane.store.control, this.#tenant));
    const living = letters.flatMap(({ origins = [] }) =>
      origins.filter(({ ended }) => !ended).map(({ topic }) => topic),
    );
    const generations = new Map<string, string>();
    await this.#spread(
      Array.from(new Set(living), (topic) => ({ topic })),
      async (partition, own) => {
        const ids = await partition.restoreTopics(this.#tenant, own);
        for (const [at, id] of ids.entries()) generations.set(own[at].topic, formatGeneration(partition.index, id));
      },
    );
    for (const { draft, origins = [] } of letters) {
      const options = draft.options as DraftOptions;
      options.origins = origins.map(({ ended, ...origin }) => {
        return { ...origin, generation: ended ? ENDED_GENERATION : (generations.get(origin.topic) as string) };
      });
      options.headers = { ...options.headers, 'topicmux-origin-generation': options.origins[0].generation };
    }
  }

  /** The group starts where the partitions end now. An earlier attempt that got further has fixed that place. */
  async #defineGroup({ name, fact: given, filterFailures }: Items['group']): Promise<void> {
    const { store, audit, intents } = this.#plane;
    const tenant = this.#tenant;
    if (!IMPORTED_GROUPS.get(store.control, tenant, name)) {
      if (IMPORTED_GROUPS.list(store.control, tenant, { limit: MAX_GROUPS }).length === MAX_GROUPS) {
        throw new TopicmuxError('quota_exceeded', `A tenant can have ${MAX_GROUPS} groups, and the export has more.`);
      }
      const start = await Promise.all(store.partitions.map((partition) => partition.position()));
      await audit.commit(this.#caller, { action: 'groups.put', target: { kind: 'group' }, label: name }, (event) => {
        const { number: id } = event;
        return [
          IMPORTED_GROUPS.set(tenant, name, { ...given, id, epoch: id, revision: id, start }),
          ...(given.deadLetter === undefined ? [] : noteDeadLetters(this.#plane.store.control, this.#tenant)),
          intents.prepare(event, { kind: 'group', group: id, epoch: id }, intents.partitionsFor(tenant, ['**'])),
        ];
      });
    }
    const fact = IMPORTED_GROUPS.get(store.control, tenant, name) as GroupFact;
    await intents.applied(fact.id);
    if (filterFailures > 0)
      await store.partitions[0].restoreProgress({ ...fact, tenant }, { topics: [], filterFailures });
  }
}
