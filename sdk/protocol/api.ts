/**
 * The JSON of every operation, the same over HTTP and the WebSocket. Times are milliseconds since 1970.
 * A duration is text such as `30s` or `7d`. A size is a number of bytes, or in a request text such as `10MB`.
 */
import type { ConnectionList } from './connections.js';
import type * as groups from './groups.js';
import type { KafkaGroupInfo, KafkaGroupSummary, KafkaSeek, KafkaSeekPreview } from './kafka-groups.js';
import type * as members from './members.js';
import type { PresenceList } from './presence.js';
import type { CancelledMessage, ScheduledMessage } from './scheduled.js';
import type { Stats } from './stats.js';
import type { Busiest, BusiestQuery, Traffic } from './traffic.js';

export interface PageQuery {
  /** The `next` of the page before. */
  after?: string;
  /** 100 unless given; at most 10,000, and the page may hold fewer. */
  limit?: number;
}

export interface LedgerQuery extends PageQuery {
  /** Which come first; `oldest` unless given. */
  order?: 'oldest' | 'newest';
  /** For the admin: the id of a tenant deletion's receipt, to list what that tenant had. */
  deletedTenant?: string;
}

/** A page may be short or empty before the end: only a null `next` says that there is no more. */
export type Listing<Name extends string, Item> = Record<Name, Item[]> & { next: string | null };

/** A topic in which messages have given way to later ones since an export began. */
export interface OvertakenTopic {
  topic: string;
  /** Where the later messages begin, for a read of this one topic. */
  cursor: string;
  nextOffset: number;
  /** A correction may have replaced a message. */
  edited: boolean;
  /** Compaction by key may have removed one. */
  compacted: boolean;
  /** All that the topic held is gone. */
  expired: boolean;
}

/** An absent setting is inherited, and `null` means unlimited. */
export interface TopicConfig<Size = number> {
  retention?: { maxAge?: string | null; maxMessages?: number | null; maxBytes?: Size | null } | null;
  /** Keep only each key's newest message. */
  compact?: boolean | null;
  /** Delete the topic after this long without a publish. */
  idleTtl?: string | null;
}

export interface TopicChange extends TopicConfig<number | string> {
  /** The `config` that you read. If the topic's own settings have changed since, the answer is `conflict`. */
  ifConfig?: TopicConfig<number | string>;
}

export interface PolicyConfig<Size = number> extends TopicConfig<Size> {
  /** Whether a publish may create a matching topic. */
  autoCreate?: boolean | null;
}

export interface TopicInfo {
  topic: string;
  generation: string;
  partition: number;
  firstOffset: number;
  nextOffset: number;
  messages: number;
  bytes: number;
  sealed: boolean;
  createdAt: number;
  lastPublishAt: number | null;
  /** From `describe`, just after a deletion by key or publisher: `messages` and `bytes` may still count what it hid. */
  deleting?: true;
  /** The topic's own settings. */
  config: TopicConfig;
  /** The topic's own settings, with the rest filled in from policies and defaults. */
  effectiveConfig: {
    retention: { maxAge: string | null; maxMessages: number | null; maxBytes: number | null };
    compact: boolean;
    idleTtl: string | null;
  };
}

export interface Policy extends PolicyConfig {
  pattern: string;
}

export interface ViewConfig {
  /** Names and patterns. */
  topics: readonly string[];
  filter?: string | null;
}

/** Many topics, which Kafka's clients read as one. */
export interface View extends Required<ViewConfig> {
  view: string;
  createdAt: number;
}

/** What a deletion covers, as its request named it. A key, a publisher or a subject is kept only as a keyed hash. */
export type ReceiptTarget =
  | { kind: 'topic'; topic: string; generation: string }
  | { kind: 'pattern'; pattern: string }
  | { kind: 'key' | 'publisher'; topics: string[]; hash: string }
  | { kind: 'message'; topic: string; generation: string; offset: number }
  | { kind: 'oldest'; topic: string; generation: string; before: number }
  | { kind: 'subject'; hash: string }
  | { kind: 'tenant'; tenant: string };

export interface ClusterNode {
  id: string;
  /** Where the other nodes reach it. */
  url: string;
  state: 'up' | 'unreachable' | 'retired';
  /** Whether this is the node that answered. */
  self: boolean;
  /** The data partitions that it owns. */
  partitions: number[];
  control: boolean;
  /** Whether it is handing its share to the others. It has finished when `copies` is empty. */
  draining?: boolean;
  /** The data partitions that it holds, if it is up. */
  copies?: NodeCopy[];
  /** The most that any copy is behind Kafka, leaving out those being built. Null if one has never caught up. */
  lagMs?: number | null;
  /** Why it is not ready, or what to do if it does not answer. */
  problem?: string;
}

export interface NodeCopy {
  partition: number;
  /** A copy is `building` until it has caught up. One that is `leaving` is kept until its replacement has. */
  role: 'owner' | 'standby' | 'building' | 'leaving';
  /** The time since it was last caught up, or null if it never was. */
  lagMs: number | null;
  /** From 0 to 1: how much of the partition it has read. */
  progress: number;
}

export interface Receipt {
  id: string;
  /** The name of the tenant whose data this is about. */
  tenant: string;
  target: ReceiptTarget;
  /** `tombstoned`: no read returns the data. `erased`: it is in no file that the gateway keeps. */
  state: 'tombstoned' | 'erasing' | 'erased';
  requestedBy: string;
  requestedAt: number;
  eraseBy: number;
  erasedAt: number | null;
  /** Whether `eraseBy` passed before the data was erased. */
  overdue: boolean;
  /** From 0 to 1. */
  progress: number;
  /** In a cluster, while `erasing`: the nodes that have yet to confirm. They are listed at `/v1/nodes`. */
  waitingFor?: string[];
  /**
   * How many topics it ended or took messages from, and how many messages it removed. Both are 0 if nothing matched.
   * They are null until the state is `erased`, and in a receipt from a release that did not count.
   */
  topics: number | null;
  messages: number | null;
  bytesReclaimed: number;
}

export interface EraseQuery {
  /** Start erasing at once, instead of sharing a later pass. */
  erase?: 'now';
}

export interface DeleteTopicQuery extends EraseQuery {
  /** Delete even what has a live subscriber by name. */
  force?: boolean;
  /** How long a publish cannot bring a deleted name back. */
  guard?: string;
}

export interface AuditEntry {
  id: string;
  at: number;
  /** `admin`, `key:<id>` or `token:<keyed hash of its subject>`. */
  actor: string;
  /** The name of the operation, such as `topics.delete`. */
  action: string;
  /** For a topic that was configured, `topic` is null once that generation of it has been deleted. */
  target:
    | ReceiptTarget
    | { kind: 'topic'; topic: string | null; generation: string }
    | { kind: 'policy'; pattern: string | null }
    | { kind: 'view'; view: string | null }
    | { kind: 'apiKey'; tenant: string; id: string }
    | { kind: 'connection' | 'node' | 'receipt'; id: string }
    /** `hash` is there if all the changes were to one subject. */
    | { kind: 'memberships'; added: number; removed: number; hash?: string }
    | { kind: 'group' | 'kafkaGroup'; group: string | null };
  /** For a deletion: its receipt's id. */
  receipt?: string;
  /** For a change: the settings that were given. */
  settings?: object;
}

/** An absent or null quota is unlimited. */
export interface TenantQuotas<Size = number> {
  topics?: number | null;
  storedBytes?: Size | null;
  messagesPerSecond?: number | null;
  bytesPerSecond?: Size | null;
  connections?: number | null;
  perSubject?: SubjectQuotas<Size> | null;
}

/** What the tokens of one subject may use together. An absent or null quota is half of the tenant's. */
export interface SubjectQuotas<Size = number> {
  messagesPerSecond?: number | null;
  bytesPerSecond?: Size | null;
  connections?: number | null;
}

export interface TenantConfig {
  quotas?: TenantQuotas<number | string>;
  /** A suspended tenant reads but cannot write. */
  suspended?: boolean;
}

export interface TenantInfo {
  tenant: string;
  quotas: TenantQuotas;
  suspended: boolean;
  createdAt: number;
}

export interface TenantUsage {
  topics: number;
  storedBytes: number;
  connections: number;
  /** Since the tenant was created. Deleting messages takes nothing off. */
  published: Traffic;
  delivered: Traffic;
}

export interface DescribedTenant extends TenantInfo {
  usage: TenantUsage;
  /** In a cluster: the nodes that did not answer. `usage` lacks their connections and their latest deliveries. */
  unreachable?: string[];
}

/** Each is a list of names and patterns; for `consume`, of group names. */
export interface Grants {
  publish?: string[];
  subscribe?: string[];
  manage?: string[];
  delete?: string[];
  consume?: string[];
  /** Groups over all tenants. A key without grants does not have this one. */
  consumeAcrossTenants?: string[];
}

export interface KeyInfo {
  id: string;
  name: string | null;
  /** Null for a key that has its whole tenant. */
  grants: Grants | null;
  createdAt: number;
}

/** What the gateway knows of the credential that asks. */
export interface CredentialInfo {
  kind: 'admin' | 'metrics' | 'key' | 'token';
  tenant: string;
  /** Null for a credential that has its whole tenant. */
  grants: Grants | null;
}

export interface TokenRequest {
  subject: string;
  /** At most `24h`. */
  ttl: string;
  /** Required unless `member` is true. */
  grants?: Grants;
  /** Gives the token its subject's memberships too, as far as the grants of the key that makes it go. */
  member?: boolean;
}

type Topic = { topic: string };
type Pattern = { pattern: string };
type Group = { group: string };
type Tenant = { tenant: string };

/** Each operation by name: its path parameters, query and body, and its answer. */
export interface Operations {
  'topics.put': {
    params: Topic;
    query: { only?: 'create' | 'replace' };
    body: TopicChange;
    response: TopicInfo;
  };
  'topics.describe': { params: Topic; response: TopicInfo };
  /** Most specific first. */
  'topics.policies': { params: Topic; response: { policies: Policy[] } };
  'presence.list': { params: Topic; query: PageQuery; response: PresenceList };
  'topics.list': { query: PageQuery & { prefix?: string }; response: Listing<'topics', TopicInfo> };
  /** `topics` is names and patterns joined by commas. */
  'overtaken.list': {
    query: PageQuery & { topics: string; cursor: string };
    response: Listing<'topics', OvertakenTopic>;
  };
  'topics.delete': { params: Topic; query: DeleteTopicQuery; response: Receipt };
  'topics.deleteMatching': { query: DeleteTopicQuery & { match: string }; response: Receipt };
  /** `topics` is names and patterns joined by commas. Give `key`, `keyBase64` or `publisher`. */
  'messages.deleteMatching': {
    query: EraseQuery & { topics: string; key?: string; keyBase64?: string; publisher?: string };
    response: Receipt;
  };
  'messages.deleteOne': { params: Topic & { offset: number }; query: EraseQuery; response: Receipt };
  'messages.deleteOldest': { params: Topic; query: EraseQuery & { before: number }; response: Receipt };
  'schedule.list': { query: PageQuery; response: Listing<'scheduled', ScheduledMessage> };
  'scheduled.list': { params: Topic; query: PageQuery; response: Listing<'scheduled', ScheduledMessage> };
  'scheduled.cancel': { params: Topic & { id: string }; query: { publisher?: string }; response: CancelledMessage };
  'members.put': { params: members.SubjectTopic; body: members.MemberOptions; response: members.MembershipInfo };
  'members.delete': { params: members.SubjectTopic; response: members.SubjectTopic & { removed: true } };
  'members.get': { params: members.SubjectTopic; response: members.InboxTopic };
  'members.change': { body: members.MembershipChanges; response: members.MembershipResults };
  'members.list': {
    params: Topic;
    query: PageQuery & { withHistory?: boolean };
    response: Listing<'members', members.Member>;
  };
  'inbox.list': { params: { subject: string }; query: PageQuery; response: Listing<'topics', members.InboxTopic> };
  'marks.put': {
    params: members.SubjectTopic;
    body: { offset: number };
    response: { topic: string; readThrough: number };
  };
  'subjects.delete': { params: { subject: string }; query: EraseQuery; response: Receipt };
  'policies.put': { params: Pattern; body: PolicyConfig<number | string>; response: Policy };
  'policies.get': { params: Pattern; response: Policy };
  'policies.delete': { params: Pattern; response: Policy };
  'policies.list': { query: PageQuery; response: Listing<'policies', Policy> };
  'views.put': { params: { view: string }; body: ViewConfig; response: View };
  'views.get': { params: { view: string }; response: View };
  'views.delete': { params: { view: string }; response: View };
  'views.list': { query: PageQuery; response: Listing<'views', View> };
  /** With `wait` (at most `60s`) it answers as soon as the state is `erased`, or when that time is up. */
  'deletions.get': { params: { id: string }; query: { wait?: string }; response: Receipt };
  'deletions.erase': { params: { id: string }; response: Receipt };
  /** `pending` leaves out those that are erased. The admin key then gets every tenant's, unless it names one. */
  'deletions.list': { query: LedgerQuery & { pending?: boolean }; response: Listing<'deletions', Receipt> };
  'kafkaGroups.list': { query: PageQuery; response: Listing<'groups', KafkaGroupSummary> };
  'kafkaGroups.get': { params: Group; query: PageQuery; response: KafkaGroupInfo };
  'kafkaGroups.seek': { params: Group; body: KafkaSeek; response: Group & { moved: number } };
  'kafkaGroups.previewSeek': { params: Group; query: KafkaSeek; response: KafkaSeekPreview };
  'kafkaGroups.delete': { params: Group; response: Group & { deleted: true } };
  'groups.put': { params: Group; body: groups.GroupConfig; response: groups.GroupDefinition };
  'groups.get': { params: Group; response: groups.GroupInfo };
  'groups.list': { query: PageQuery; response: Listing<'groups', groups.GroupDefinition> };
  'groups.delete': { params: Group; response: groups.GroupDefinition };
  'groups.seek': { params: Group; body: { from: string }; response: groups.GroupDefinition };
  'groups.previewSeek': { params: Group; query: { from: string }; response: groups.SeekPreview };
  'groups.retry': { params: Group & Topic; query: groups.RetryOptions; response: groups.FreedTopic };
  'groups.skip': { params: Group & Topic; query: groups.RetryOptions; response: groups.FreedTopic };
  'groups.redrive': {
    params: Group;
    query: { tenant?: string };
    body: groups.RedriveRequest;
    response: { redriven: number };
  };
  'groups.topics': { params: Group; query: PageQuery; response: Listing<'topics', groups.StuckTopic> };
  'groups.ack': { params: Group; body: groups.SettleRequest; response: groups.SettleResults };
  'groups.nack': { params: Group; body: groups.NackRequest; response: groups.SettleResults };
  'groups.extend': { params: Group; body: groups.SettleRequest; response: groups.SettleResults };
  'groups.release': { params: Group; body: groups.SettleRequest; response: groups.SettleResults };
  'audit.list': { query: LedgerQuery; response: Listing<'entries', AuditEntry> };
  'tenants.put': { params: Tenant; body: TenantConfig; response: TenantInfo };
  'tenants.get': { params: Tenant; response: DescribedTenant };
  'tenants.list': { query: PageQuery; response: Listing<'tenants', TenantInfo> };
  'tenants.delete': { params: Tenant; query: EraseQuery; response: Receipt };
  'keys.create': { params: Tenant; body: { name?: string; grants?: Grants }; response: KeyInfo & { key: string } };
  'keys.list': { params: Tenant; query: PageQuery; response: Listing<'keys', KeyInfo> };
  'keys.revoke': { params: Tenant & { id: string }; response: KeyInfo };
  'credential.get': { response: CredentialInfo };
  'tokens.create': { body: TokenRequest; response: { token: string; expiresAt: number } };
  'tokens.revoke': { query: { subject: string }; response: { revokedAt: number } };
  'connections.list': { query: PageQuery & { subject?: string }; response: ConnectionList };
  'connections.end': { params: { id: string }; response: { id: string; ended: true } };
  'stats.get': { response: Stats };
  'stats.top': { query: BusiestQuery & { of: keyof Busiest }; response: Busiest[keyof Busiest] };
  /** These two exist only in a cluster. */
  'nodes.list': { response: { nodes: ClusterNode[]; next: null } };
  'nodes.drain': { params: { id: string }; response: ClusterNode };
  'nodes.retire': { params: { id: string }; response: ClusterNode };
}
