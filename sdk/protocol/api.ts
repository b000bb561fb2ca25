/**
 * The JSON of every operation, the same over HTTP and the WebSocket. Times are milliseconds since 1970.
 * A duration is text such as `30s` or `7d`. A size is a number of bytes, or in a request text such as `10MB`.
 */
import type * as groups from './groups.js';
import type { Stats } from './stats.js';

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

/** An absent setting is inherited, and `null` means unlimited. */
export interface TopicConfig<Size = number> {
  retention?: { maxAge?: string | null; maxMessages?: number | null; maxBytes?: Size | null } | null;
  /** Keep only each key's newest message. */
  compact?: boolean | null;
  /** Delete the topic after this long without a publish. */
  idleTtl?: string | null;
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

/** What a deletion covers, as its request named it. A key or a publisher is kept only as a keyed hash. */
export type ReceiptTarget =
  | { kind: 'topic'; topic: string; generation: string }
  | { kind: 'pattern'; pattern: string }
  | { kind: 'key' | 'publisher'; topics: string[]; hash: string }
  | { kind: 'message'; topic: string; generation: string; offset: number }
  | { kind: 'oldest'; topic: string; generation: string; before: number }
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
  /** Why a node that is up is not ready. */
  problem?: string;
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
    | { kind: 'apiKey'; tenant: string; id: string }
    | { kind: 'subject'; hash: string }
    | { kind: 'group'; group: string | null };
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
}

/** Each is a list of names and patterns; for `consume`, of group names. */
export interface Grants {
  publish?: string[];
  subscribe?: string[];
  manage?: string[];
  delete?: string[];
  consume?: string[];
}

export interface KeyInfo {
  id: string;
  name: string | null;
  /** Null for a key that has its whole tenant. */
  grants: Grants | null;
  createdAt: number;
}

export interface TokenRequest {
  subject: string;
  /** At most `24h`. */
  ttl: string;
  grants: Grants;
}

type Topic = { topic: string };
type Pattern = { pattern: string };
type Group = { group: string };
type Tenant = { tenant: string };

/** Each operation by name: its path parameters, query and body, and its answer. */
export interface Operations {
  'topics.put': { params: Topic; body: TopicConfig<number | string>; response: TopicInfo };
  'topics.describe': { params: Topic; response: TopicInfo };
  'topics.list': { query: PageQuery & { prefix?: string }; response: Listing<'topics', TopicInfo> };
  'topics.delete': { params: Topic; query: DeleteTopicQuery; response: Receipt };
  'topics.deleteMatching': { query: DeleteTopicQuery & { match: string }; response: Receipt };
  /** `topics` is names and patterns joined by commas. Give `key` or `publisher`. */
  'messages.deleteMatching': {
    query: EraseQuery & { topics: string; key?: string; publisher?: string };
    response: Receipt;
  };
  'messages.deleteOne': { params: Topic & { offset: number }; query: EraseQuery; response: Receipt };
  'messages.deleteOldest': { params: Topic; query: EraseQuery & { before: number }; response: Receipt };
  'policies.put': { params: Pattern; body: PolicyConfig<number | string>; response: Policy };
  'policies.get': { params: Pattern; response: Policy };
  'policies.delete': { params: Pattern; response: Policy };
  'policies.list': { query: PageQuery; response: Listing<'policies', Policy> };
  /** With `wait` (at most `60s`) it answers as soon as the state is `erased`, or when that time is up. */
  'deletions.get': { params: { id: string }; query: { wait?: string }; response: Receipt };
  'deletions.list': { query: LedgerQuery; response: Listing<'deletions', Receipt> };
  'groups.put': { params: Group; body: groups.GroupConfig; response: groups.GroupDefinition };
  'groups.get': { params: Group; response: groups.GroupInfo };
  'groups.list': { query: PageQuery; response: Listing<'groups', groups.GroupDefinition> };
  'groups.delete': { params: Group; response: groups.GroupDefinition };
  'groups.seek': { params: Group; body: { from: string }; response: groups.GroupDefinition };
  'groups.topics': { params: Group; query: PageQuery; response: Listing<'topics', groups.StuckTopic> };
  'groups.ack': { params: Group; body: groups.SettleRequest; response: groups.SettleResults };
  'groups.nack': { params: Group; body: groups.NackRequest; response: groups.SettleResults };
  'groups.extend': { params: Group; body: groups.SettleRequest; response: groups.SettleResults };
  'groups.release': { params: Group; body: groups.SettleRequest; response: groups.SettleResults };
  'audit.list': { query: LedgerQuery; response: Listing<'entries', AuditEntry> };
  'tenants.put': { params: Tenant; body: TenantConfig; response: TenantInfo };
  'tenants.get': { params: Tenant; response: TenantInfo & { usage: TenantUsage } };
  'tenants.list': { query: PageQuery; response: Listing<'tenants', TenantInfo> };
  'tenants.delete': { params: Tenant; query: EraseQuery; response: Receipt };
  'keys.create': { params: Tenant; body: { name?: string; grants?: Grants }; response: KeyInfo & { key: string } };
  'keys.list': { params: Tenant; query: PageQuery; response: Listing<'keys', KeyInfo> };
  'keys.revoke': { params: Tenant & { id: string }; response: KeyInfo };
  'tokens.create': { body: TokenRequest; response: { token: string; expiresAt: number } };
  'tokens.revoke': { query: { subject: string }; response: { revokedAt: number } };
  'stats.get': { response: Stats };
  /** These two exist only in a cluster. */
  'nodes.list': { response: { nodes: ClusterNode[]; next: null } };
  'nodes.retire': { params: { id: string }; response: ClusterNode };
}
