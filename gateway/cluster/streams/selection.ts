/** What one node's clients want of a partition. It picks their part out of the events of the tenants that they read. */
import type { MembershipEvent } from '../../../storage/api/members.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import type { PartitionEvent } from '../../../storage/api/partition.js';
import { PatternTrie } from '../../../storage/api/pattern-trie.js';
import type { Want } from '../../../storage/api/wants.js';

export class Selection {
  readonly #tenants = new Map<number, { topics: PatternTrie<true>; readers: Set<string> }>();

  set(want: Want, wanted: boolean): void {
    if (want[0] === 'tenant') return;
    const [kind, tenant, text] = want;
    const own = this.#tenants.get(tenant) ?? { topics: new PatternTrie<true>(), readers: new Set<string>() };
    if (!wanted) own[kind === 'topics' ? 'topics' : 'readers'].delete(text);
    else if (kind === 'topics') own.topics.set(text, true);
    else own.readers.add(text);
    if (own.topics.empty && own.readers.size === 0) this.#tenants.delete(tenant);
    else this.#tenants.set(tenant, own);
  }

  get hasReaders(): boolean {
    for (const { readers } of this.#tenants.values()) if (readers.size > 0) return true;
    return false;
  }

  isForReader({ tenant, subjectHash }: MembershipEvent): boolean {
    return this.#tenants.get(tenant)?.readers.has(subjectHash) ?? false;
  }

  /** Undefined if none of the event is wanted. */
  select(event: PartitionEvent): PartitionEvent | undefined {
    if (event.kind === 'removed') {
      const own = this.#tenants.get(event.tenant);
      const concerns = event.topic === undefined || own?.readers.size || own?.topics.matches(event.topic);
      return own && concerns ? event : undefined;
    }
    // Without audiences, any message may be a member's.
    if (event.kind !== 'published' || !event.audiences) return event;
    const forMembers = new Set(event.audiences.flatMap(({ indexes }) => indexes));
    const messages: StoredMessage[] = [];
    const newIndexes = event.messages.map((message, index) => {
      const wanted = forMembers.has(index) || this.#tenants.get(message.tenant)?.topics.matches(message.topic);
      return wanted ? messages.push(message) - 1 : -1;
    });
    const audiences = event.audiences.map(({ indexes, subjectHashes }) => ({
      indexes: indexes.map((index) => newIndexes[index]),
      subjectHashes,
    }));
    return messages.length > 0 ? { kind: 'published', messages, audiences } : undefined;
  }
}
