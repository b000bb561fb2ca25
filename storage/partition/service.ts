/** Builds a data partition's publishers, readers and background work on an open log. */
import { CoverageCounter } from '../erasure/deletion/coverage.js';
import { Guards } from '../erasure/deletion/guards.js';
import { Housekeeping } from '../erasure/deletion/housekeeping.js';
import type { IntentParts } from '../erasure/deletion/intents.js';
import { Lifetimes } from '../erasure/deletion/lifetimes.js';
import { Tombstones } from '../erasure/deletion/tombstones.js';
import { Groups } from './groups/groups.js';
import type { EngineHost, OpenLog } from './host.js';
import { MemberCleanup } from './members/cleanup.js';
import { InboxReader } from './members/inbox.js';
import { MemberReader } from './members/reader.js';
import { NameWait } from './publish/name-wait.js';
import { PartitionPublisher } from './publish/publisher.js';
import type { UsageBoard } from './publish/usage-board.js';
import type { Watchers } from './publish/watchers.js';
import { ManyReader } from './read/many-reader.js';
import { TopicReader } from './read/topic-reader.js';
import { TopicView } from './read/topic-view.js';
import { Dispatcher } from './scheduled/dispatcher.js';
import { Busiest } from './traffic/busiest.js';

/** All that is built on one engine, and goes with it. */
export interface Service extends OpenLog, IntentParts {
  usage: UsageBoard;
  groups: Groups;
  publisher: PartitionPublisher;
  names: NameWait;
  view: TopicView;
  reader: TopicReader;
  many: ManyReader;
  housekeeping: Housekeeping;
  members: MemberReader;
  inbox: InboxReader;
  memberCleanup: MemberCleanup;
  dispatcher: Dispatcher;
  busiest: Busiest;
}

export type Host = EngineHost<Service>;

export function serve(engine: OpenLog, index: number, watchers: Watchers, usage: UsageBoard): Service {
  const { tallies } = engine.state;
  usage.setOwn(index, engine.committer.leading);
  // In a cluster, a term ends with its engine.
  if (engine.upstream) engine.signal.addEventListener('abort', () => usage.setOwn(index, false));
  tallies.watch((tenant, totals) => usage.push(index, tenant, totals));
  // The engine before this one may have pushed changes that never became durable.
  for (const tenant of usage.tenants()) usage.push(index, tenant, tallies.usage(tenant));
  const removed = (tenant: number, topic: string | undefined, ending?: readonly string[]): void =>
    engine.committer.afterCommit(() => watchers.removed(tenant, topic, ending));
  const guards = new Guards(engine);
  const tombstones = new Tombstones(engine);
  const coverage = new CoverageCounter({ ...engine, tombstones });
  const lifetimes = new Lifetimes({ ...engine, tombstones, coverage, dropped: removed });
  const view = new TopicView({ ...engine, lifetimes, tombstones });
  const reader = new TopicReader({ ...engine, view });
  const many = new ManyReader({ ...engine, view });
  const busiest = new Busiest({ ...engine, view });
  const parts = { ...engine, usage, removed, guards, tombstones, coverage, lifetimes, view, reader, many, busiest };
  const publisher = new PartitionPublisher(parts);
  const names = new NameWait({ ...parts, publisher });
  const housekeeping = new Housekeeping(parts);
  const dispatcher = new Dispatcher({ ...parts, publisher });
  const groups = new Groups({ ...parts, publisher, watch: (watcher) => watchers.add(watcher) });
  const members = new MemberReader(parts);
  const inbox = new InboxReader({ ...parts, members });
  const memberCleanup = new MemberCleanup(parts);
  return { ...parts, members, inbox, memberCleanup, publisher, names, housekeeping, dispatcher, groups };
}
