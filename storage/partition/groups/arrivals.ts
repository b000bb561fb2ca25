/**
 * Tells groups that have caught up where there is more for them, and all groups when something is deleted.
 *
 * Invariant: a commit costs nothing for a tenant with no group that has caught up, and otherwise one trie lookup for
 * each message, however many groups there are. Groups over all tenants add one more.
 */

import { EventEmitter } from 'node:events';
import { ALL_TENANTS } from '../../api/groups.js';
import type { StoredMessage } from '../../api/message.js';
import { PatternTrie } from '../../api/pattern-trie.js';
import type { PartitionWatcher } from '../publish/watchers.js';
import type { LoadedGroup } from './loaded-group.js';

interface TenantGroups {
  all: Set<LoadedGroup>;
  caughtUp: number;
  /** Built when it is first needed after a change. */
  byPattern: PatternTrie<LoadedGroup[]> | undefined;
}

/** Emits `work` with a group whose scan has something ahead of it. */
export class Arrivals extends EventEmitter<{ work: [group: LoadedGroup] }> implements PartitionWatcher {
  readonly #tenants = new Map<number, TenantGroups>();
  readonly #watch: (watcher: PartitionWatcher) => () => void;
  #stopWatching: (() => void) | undefined;

  constructor(watch: (watcher: PartitionWatcher) => () => void) {
    super();
    this.#watch = watch;
  }

  of(tenant: number): LoadedGroup[] {
    return [...(this.#tenants.get(tenant)?.all ?? [])];
  }

  /** The groups over all tenants that have unfinished topics of this one. */
  working(tenant: number): LoadedGroup[] {
    return this.of(ALL_TENANTS).filter(({ progress }) => progress.ledger.countOf(tenant) > 0);
  }

  /** Call it again when the group's patterns change. */
  add(group: LoadedGroup): void {
    const own = this.#tenants.get(group.spec.tenant) ?? { all: new Set(), caughtUp: 0, byPattern: undefined };
    this.#tenants.set(group.spec.tenant, own);
    own.all.add(group);
    own.byPattern = undefined;
    this.setCaughtUp(group, false);
    this.#stopWatching ??= this.#watch(this);
    this.emit('work', group);
  }

  remove(group: LoadedGroup): void {
    this.setCaughtUp(group, false);
    const own = this.#tenants.get(group.spec.tenant);
    if (!own?.all.delete(group)) return;
    own.byPattern = undefined;
    if (own.all.size === 0) this.#tenants.delete(group.spec.tenant);
    if (this.#tenants.size > 0) return;
    this.#stopWatching?.();
    this.#stopWatching = undefined;
  }

  setCaughtUp(group: LoadedGroup, caughtUp: boolean): void {
    const own = this.#tenants.get(group.spec.tenant);
    if (group.caughtUp === caughtUp || !own?.all.has(group)) return;
    group.caughtUp = caughtUp;
    own.caughtUp += caughtUp ? 1 : -1;
    if (caughtUp) return;
    group.wake();
    this.emit('work', group);
  }

  wants(tenant: number): boolean {
    if ((this.#tenants.get(tenant)?.caughtUp ?? 0) > 0) return true;
    const across = this.#tenants.get(ALL_TENANTS);
    if (across?.caughtUp) for (const group of across.all) if (listensFor(group, tenant)) return true;
    return false;
  }

  published(messages: StoredMessage[]): void {
    const across = this.#tenants.get(ALL_TENANTS);
    for (const message of messages) {
      this.#announce(message, this.#tenants.get(message.tenant));
      this.#announce(message, across);
    }
  }

  removed(tenant: number): void {
    for (const group of [...this.of(tenant), ...this.working(tenant)]) {
      group.reviewAt = 0;
      group.wake();
    }
  }

  #announce(message: StoredMessage, own: TenantGroups | undefined): void {
    if (!own || own.caughtUp === 0) return;
    own.byPattern ??= indexByPattern(own.all);
    for (const groups of own.byPattern.match(message.topic)) {
      for (const group of groups) {
        if (!listensFor(group, message.tenant)) continue;
        group.progress.position = Math.max(group.progress.position, message.sequence - 1);
        this.setCaughtUp(group, false);
      }
    }
  }
}

/** A tenant that the scan has left behind will come to its new messages by itself. */
function listensFor(group: LoadedGroup, tenant: number): boolean {
  return group.caughtUp && !group.progress.ledger.behind.has(tenant);
}

function indexByPattern(groups: Set<LoadedGroup>): PatternTrie<LoadedGroup[]> {
  const trie = new PatternTrie<LoadedGroup[]>();
  for (const group of groups) {
    for (const pattern of group.spec.topics) trie.set(pattern, [...(trie.get(pattern) ?? []), group]);
  }
  return trie;
}
