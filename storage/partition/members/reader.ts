/** Memberships as callers may see them: only those of topics that still exist, and only once they are durable. */
import type { Membership, MembershipPage, PageRange } from '../../api/members.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND, type Lifetimes } from '../../erasure/deletion/lifetimes.js';
import type { TopicView } from '../read/topic-view.js';

interface Parts extends Uses<'log' | 'state' | 'committer'> {
  view: TopicView;
  lifetimes: Lifetimes;
}

/** A longer page comes back short, so that one call is one slice. */
const MAX_PAGE = 256;

export class MemberReader {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async find(tenant: number, subject: string, topics: string[]): Promise<(Membership | undefined)[]> {
    const { state, view } = this.#parts;
    const hash = state.memberships.hashOf(tenant, subject);
    const found: (Membership | undefined)[] = [];
    while (found.length < topics.length) {
      await view.slice(tenant, () => {
        for (const topic of topics.slice(found.length, found.length + MAX_PAGE)) {
          const head = view.visible(state.catalog.named(tenant, topic));
          if (head === BEHIND) return BEHIND;
          found.push(head && state.memberships.of(head, hash));
        }
        return undefined;
      });
    }
    await this.durable();
    return found;
  }

  ofSubject(tenant: number, subject: string, range: PageRange): Promise<MembershipPage> {
    const { memberships } = this.#parts.state;
    return this.#page(tenant, range, (bounded) =>
      memberships
        .ofSubject(tenant, memberships.hashOf(tenant, subject), bounded)
        .map((membership) => ({ key: membership.topic, membership })),
    );
  }

  async ofTopic(tenant: number, topic: string, range: PageRange): Promise<MembershipPage | undefined> {
    const { state, view } = this.#parts;
    const life = await view.describe(tenant, topic);
    if (!life) return undefined;
    return this.#page(tenant, range, (bounded) =>
      state.memberships
        .ofTopic({ tenant, topicId: life.topicId }, bounded)
        .map((membership) => ({ key: membership.subject, membership })),
    );
  }

  ofTenant(tenant: number, range: PageRange): Promise<MembershipPage> {
    return this.#page(tenant, range, (bounded) => this.#parts.state.memberships.ofTenant(tenant, bounded));
  }

  /** Resolves when every change of a membership that has been staged is durable. */
  async durable(): Promise<void> {
    const { state, log, committer } = this.#parts;
    if (state.memberships.lastChange > log.sequence) await committer.flush();
  }

  async #page(
    tenant: number,
    { after, limit: asked }: PageRange,
    list: (range: PageRange) => { key: string; membership: Membership }[],
  ): Promise<MembershipPage> {
    const { state, log, view } = this.#parts;
    const limit = Math.min(asked, MAX_PAGE);
    const page = await view.slice(tenant, () => {
      const rows = list({ after, limit: limit + 1 });
      const memberships: Membership[] = [];
      for (const { membership } of rows.slice(0, limit)) {
        // A topic that is not yet durable has members only through changes that this call waits for.
        const head = this.#parts.lifetimes.forReading(state.catalog.named(tenant, membership.topic));
        if (head === BEHIND) return BEHIND;
        if (head?.topicId === membership.topicId) memberships.push(membership);
      }
      const next = rows.length > limit ? rows[limit - 1].key : undefined;
      return { memberships, next, sequence: Math.max(log.sequence, state.memberships.lastChange) };
    });
    await this.durable();
    return page;
  }
}
