/**
 * Makes an exact export while the tenant may be in use.
 *
 * Invariant: the schedule and each group's position are read before the ends of the partitions are fixed. So a job
 * that finishes meanwhile can be done twice after an import, but no waiting message is lost between the two.
 * The rest of the progress is read before the overtaken topics are, so a message that a group has passed over because
 * it was replaced is followed by its replacement.
 */
import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { formatGeneration, isReserved } from '../../../sdk/protocol/names.js';
import type { GroupSpec } from '../../../storage/api/groups.js';
import { Format, isOlderImport, type Origin, type StoredMessage } from '../../../storage/api/message.js';
import { PatternTrie } from '../../../storage/api/pattern-trie.js';
import type { Caller } from '../api/caller.js';
import type { Core } from '../api/core.js';
import { GROUPS, type GroupFact, POLICIES, TENANTS, type TenantFact, VIEWS } from '../control/facts.js';
import { compileFilter, type Filter } from '../filter/filter.js';
import { presentDefinition, sinceOf } from '../groups/definition.js';
import { contentTypeOf } from '../messaging/publish/content-type.js';
import { checkTopicList } from '../messaging/read/read-plan.js';
import { importUnderWay } from '../tenants/quotas.js';
import { missingTenant } from '../tenants/tenants.js';
import { formatSettings, unreserved } from '../topics/settings.js';
import { presentView } from '../views/definition.js';
import { requireWholeTenant } from './access.js';
import { ExportedCommits } from './kafka-groups.js';
import { type AnyLine, EXPORT_VERSION, type Line } from './lines.js';
import { mergedLog, slicesOf } from './merged-log.js';
import { overtakenOf } from './overtaken.js';

type Parts = Pick<Core, 'config' | 'clock' | 'store' | 'scheduler' | 'meters' | 'messaging' | 'operations'>;
type Lines = AsyncGenerator<AnyLine[]>;

interface ExportedGroup {
  name: string;
  spec: GroupSpec & GroupFact;
  filterFailures: number;
  /** For each partition: how far its scan had got, and how far the export had when it wrote the group's line. */
  positions: number[];
  passed?: number[];
}

const PAGE = { limit: 1000, maxBytes: 512 * 1024 };
const REMEMBERED_TOPICS = 10_000;
const REMEMBERED_EDITS = 10_000;

export class ExactExport {
  readonly #parts: Parts;
  readonly #caller: Caller;
  readonly #tenant: number;
  readonly #topics: string[];
  readonly #selected: PatternTrie<true>;
  readonly #filterText: string | undefined;
  readonly #filter: Filter | undefined;
  /** The generations of the topics that dead letters came from. It is empty for a topic that is gone. */
  readonly #generations = new LRUCache<string, string>({ max: REMEMBERED_TOPICS });
  /** For an edited message, the offset of the version that was sent last. */
  readonly #versions = new LRUCache<string, number>({ max: REMEMBERED_EDITS });

  constructor(parts: Parts, caller: Caller, { topics, filter }: { topics: string[]; filter?: string }) {
    requireWholeTenant(caller);
    const { limits } = parts.config;
    this.#parts = parts;
    this.#caller = caller;
    this.#tenant = caller.tenant.id;
    this.#topics = checkTopicList(topics, limits).map(unreserved);
    this.#selected = PatternTrie.of(this.#topics);
    this.#filterText = filter;
    this.#filter = filter === undefined ? undefined : compileFilter(filter, limits);
    if (this.#tenantFact().importing) throw importUnderWay(caller.tenant.name);
  }

  /** Yields whole lines, a bounded number at a time. */
  async *text(signal: AbortSignal): AsyncGenerator<string> {
    let count = 0;
    for await (const lines of this.#lines(signal)) {
      count += lines.length;
      yield lines.map((line) => `${JSON.stringify(line)}\n`).join('');
      await this.#parts.scheduler.takeTurn(this.#caller);
    }
    const { quotas, suspended } = this.#tenantFact();
    yield `${JSON.stringify({ type: 'end', lines: count + 1, quotas, suspended } satisfies AnyLine)}\n`;
  }

  async *#lines(signal: AbortSignal): Lines {
    const { store, clock } = this.#parts;
    const header = { version: EXPORT_VERSION, id: randomUUID(), tenant: this.#caller.tenant.name };
    yield [{ type: 'export', ...header, createdAt: Math.floor(clock.now()) }];
    const views = [...VIEWS.scan(store.control, this.#tenant)].flat();
    yield views.map(({ key, value }) => ({ type: 'view', ...presentView(key, value), topics: value.topics }));
    yield* this.#scheduled();
    const groups = await this.#groups();
    const commits = new ExportedCommits(this.#parts, this.#caller);
    await commits.findInViews(views);
    const ends = await Promise.all(store.partitions.map((partition) => partition.position()));
    yield* this.#messages(groups, commits, ends);
    yield* commits.rest(ends, (topic) => this.#selects(topic));
    for (const group of groups) yield* this.#progress(group);
    const selection = { topics: this.#topics, filter: this.#filterText, ends };
    for await (const messages of overtakenOf(this.#parts, this.#caller, selection, signal).pages()) {
      yield await this.#messageLines(messages);
    }
    yield* this.#topicShapes(ends);
    for (const group of groups) yield* this.#redriven(group);
    yield* this.#members(ends);
    for (const policies of POLICIES.scan(store.control, this.#tenant)) {
      yield policies.map(({ key, value }) => ({ type: 'policy', pattern: key, ...formatSettings(value) }));
    }
  }

  /** The second listing has the messages that got a new time during the first, which may have passed them by. */
  async *#scheduled(): Lines {
    for (const partition of this.#parts.store.partitions) {
      for (const replacedSince of [undefined, await partition.position()]) {
        let after: string | undefined;
        do {
          const page = await partition.listScheduled({ tenant: this.#tenant, replacedSince, after, ...PAGE });
          const lines: AnyLine[] = [];
          for (const { topic, id, deliverAt, message, asMember } of page.scheduled) {
            if (!message || !this.#selects(topic) || (await this.#matching([message])).length === 0) continue;
            lines.push({ type: 'scheduled', ...contentOf(message), topic, id, deliverAt, asMember });
          }
          yield lines;
          after = page.next;
        } while (after !== undefined);
      }
    }
  }

  async #groups(): Promise<ExportedGroup[]> {
    const { control, partitions } = this.#parts.store;
    const facts = [...GROUPS.scan(control, this.#tenant)].flat();
    // A partition must follow no definition that is not durable. `GroupDirectory` says why this waits for that.
    await control.write([]).catch(() => {});
    const groups: ExportedGroup[] = [];
    for (const { key: name, value } of facts) {
      const spec = { ...value, tenant: this.#tenant, since: sinceOf(value) };
      const pages = await Promise.all(partitions.map((each) => each.readProgress(spec, { after: 0, limit: 0 })));
      const filterFailures = pages.reduce((sum, page) => sum + page.filterFailures, 0);
      groups.push({ name, spec, filterFailures, positions: pages.map(({ position }) => position) });
    }
    return groups;
  }

  /** A group's line comes as soon as all that its scan had passed is written, so few topics need a progress line. */
  async *#messages(groups: ExportedGroup[], commits: ExportedCommits, ends: number[]): Lines {
    const read = { tenant: this.#tenant, topics: this.#topics };
    for await (const { messages, passed } of mergedLog(this.#parts.store.partitions, read, ends)) {
      const matching = await this.#matching(messages);
      const lines = await commits.among(await this.#messageLines(matching), matching, passed);
      for (const group of groups) {
        if (group.passed || group.positions.some((at, index) => Math.min(at, ends[index]) > passed[index])) continue;
        group.passed = passed;
        const { name, spec, filterFailures } = group;
        lines.push({ type: 'group', ...groupLine(name, spec), filterFailures });
      }
      yield lines;
    }
  }

  async #messageLines(messages: StoredMessage[]): Promise<AnyLine[]> {
    this.#parts.meters.deliver(this.#caller, messages);
    const lines: AnyLine[] = [];
    for (const message of messages) {
      const { offset, timestamp, fields: { final, original, origins: copied } = {} } = message;
      const replaces = this.#replacedBy(message);
      const origins = copied && (await Promise.all(copied.map((origin) => this.#origin(origin))));
      const { topic, ...content } = contentOf(message);
      lines.push({ type: 'message', topic, offset, timestamp, final, replaces, original, origins, ...content });
    }
    return lines;
  }

  /** An edit names the version that the export holds, if it holds one, since the import has to remove that. */
  #replacedBy({ partition, topicId, offset, fields }: StoredMessage): number | undefined {
    if (fields?.replaces === undefined) return undefined;
    const key = `${partition} ${topicId} ${fields.original}`;
    const sent = this.#versions.get(key);
    this.#versions.set(key, offset);
    return sent ?? fields.replaces;
  }

  /**
   * First the topics that the scan had left unfinished, then those with messages above the line that it had not met.
   */
  async *#progress({ name: group, spec, positions, passed = positions }: ExportedGroup): Lines {
    for (const partition of this.#parts.store.partitions) {
      for (let after: number | undefined = 0; after !== undefined; ) {
        const page = await partition.readProgress(spec, { after, limit: PAGE.limit });
        yield page.topics
          .filter(({ topic }) => this.#selects(topic))
          .map((row) => ({ type: 'progress', group, ...row }));
        after = page.next;
      }
      const written = new Set<number>();
      const range = { after: positions[partition.index], through: passed[partition.index] };
      for await (const messages of slicesOf(partition, { tenant: spec.tenant, topics: spec.topics, ...range })) {
        if (written.size > REMEMBERED_TOPICS) written.clear();
        yield messages
          .filter((message) => !isOlderImport(message, spec.since))
          .filter(({ topic, topicId }) => !written.has(topicId) && written.add(topicId) && this.#selects(topic))
          .map(({ topic, offset }) => ({ type: 'progress', group, topic, offset }));
      }
    }
  }

  async *#redriven({ name: group, spec }: ExportedGroup): Lines {
    for (const partition of this.#parts.store.partitions) {
      let after: string | undefined;
      do {
        const page = await partition.readRedriven(spec, after);
        yield page.letters
          .filter(({ topic }) => this.#selects(topic))
          .map((letter) => ({ type: 'redriven', group, ...letter }));
        after = page.next;
      } while (after !== undefined);
    }
  }

  async *#topicShapes(ends: number[]): Lines {
    for (const partition of this.#parts.store.partitions) {
      let after: string | undefined;
      do {
        const page = await partition.listTopicsAt(this.#tenant, ends[partition.index], { after, limit: PAGE.limit });
        yield page.topics
          .filter(({ topic }) => this.#selects(topic))
          .map(({ topic, firstOffset, nextOffset, sealed, createdAt, lastPublishAt, settings }) => {
            const config = formatSettings(settings);
            return { type: 'topic', topic, firstOffset, nextOffset, sealed, createdAt, lastPublishAt, config };
          });
        after = page.next;
      } while (after !== undefined);
    }
  }

  async *#members(ends: number[]): Lines {
    for (const partition of this.#parts.store.partitions) {
      let after: string | undefined;
      do {
        const page = await partition.listMemberships(this.#tenant, { after, limit: PAGE.limit });
        yield page.memberships
          .filter(({ topic, since }) => since <= ends[partition.index] && this.#selects(topic))
          .map(({ subject, topic, publish, from, readThrough }) => {
            return { type: 'member', subject, topic, publish, from, readThrough };
          });
        after = page.next;
      } while (after !== undefined);
    }
  }

  async #origin({ generation, ...origin }: Origin): Promise<NonNullable<Line<'message'>['origins']>[0]> {
    const { topic } = origin;
    let present = this.#generations.get(topic);
    if (present === undefined) {
      const state = await this.#parts.store.partitionOf(this.#tenant, topic).describe(this.#tenant, topic);
      present = state && this.#selects(topic) ? formatGeneration(state.partition, state.topicId) : '';
      this.#generations.set(topic, present);
    }
    return { ...origin, ended: generation !== present || undefined };
  }

  async #matching(messages: StoredMessage[]): Promise<StoredMessage[]> {
    const { scheduler } = this.#parts;
    if (!this.#filter) return messages;
    const matching: StoredMessage[] = [];
    for (const message of messages) {
      if (scheduler.turnIsOver()) await scheduler.takeTurn(this.#caller);
      if (this.#filter(message)) matching.push(message);
    }
    return matching;
  }

  #selects(topic: string): boolean {
    return !isReserved(topic) && this.#selected.matches(topic);
  }

  #tenantFact(): TenantFact {
    const fact = TENANTS.get(this.#parts.store.control, this.#tenant, '');
    if (fact) return fact;
    throw missingTenant(this.#caller.tenant.name);
  }
}

function groupLine(name: string, fact: ExportedGroup['spec']): Omit<Line<'group'>, 'filterFailures'> {
  const { topics, backoff, ...definition } = presentDefinition({ tenant: fact.tenant, name }, fact);
  const createdAt = Math.floor(fact.createdAt);
  return {
    ...definition,
    topics: [...topics],
    backoff: [...backoff],
    createdFrom: fact.createdFrom,
    createdAt,
    since: fact.since,
  };
}

function contentOf(message: StoredMessage): Omit<Line<'scheduled'>, 'id' | 'deliverAt'> & { id?: string } {
  const { topic, payload, fields: { key, keyBase64, kafka, id, publisher, headers } = {} } = message;
  const isText = message.format !== Format.Bytes && isUtf8(payload);
  const data = isText ? { text: payload.toString() } : { dataBase64: payload.toString('base64') };
  return { topic, contentType: contentTypeOf(message), key, keyBase64, kafka, id, publisher, headers, ...data };
}
