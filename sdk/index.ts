/** `topicmux/sdk`: the client, for Node and browsers. Everything exported here is a promise to its users. */
/// <reference lib="es2022" preserve="true" />

export { type Client, connect } from './client.js';
export type { ConnectionState, StateListener } from './connection/connection.js';
export type { ConnectOptions } from './connection/options.js';
export type { ConsumeOptions, Group } from './groups/group.js';
export type { Job, NackOptions } from './groups/job.js';
export type { JobHandler, WorkOptions } from './groups/work.js';
export type { Message, Page } from './messages/message.js';
export { segment, unsegment } from './messages/segment.js';
export type { ReadOptions, SubscribeOptions, Topics } from './messages/selection.js';
export type { Signal } from './messages/signal.js';
export type { Presence, PresenceChange, PresenceListener } from './presence/presence.js';
export type { SignalOptions } from './presence/signals.js';
export type {
  AuditEntry,
  ClusterNode,
  CredentialInfo,
  DescribedTenant,
  Grants,
  KeyInfo,
  Listing,
  NodeCopy,
  Policy,
  PolicyConfig,
  Receipt,
  ReceiptTarget,
  SubjectQuotas,
  TenantConfig,
  TenantInfo,
  TenantQuotas,
  TenantUsage,
  TokenRequest,
  TopicChange,
  TopicConfig,
  TopicInfo,
  View,
  ViewConfig,
} from './protocol/api.js';
export type { ConnectionInfo, ConnectionList, SubscriptionInfo } from './protocol/connections.js';
export { type ErrorCode, TopicmuxError } from './protocol/errors.js';
export type { ImportState } from './protocol/exact-export.js';
export type { GroupConfig, GroupDefinition, GroupInfo, SeekPreview, StuckTopic } from './protocol/groups.js';
export type { KafkaGroupInfo, KafkaGroupSummary, KafkaSeekPreview } from './protocol/kafka-groups.js';
export type {
  InboxTopic,
  LastMessage,
  Member,
  MemberOptions,
  MembershipChanges,
  MembershipInfo,
  MembershipResults,
} from './protocol/members.js';
export type { Present } from './protocol/presence.js';
export type { ScheduledAcknowledgement, ScheduledMessage } from './protocol/scheduled.js';
export type { Stats } from './protocol/stats.js';
export type { Busiest, BusyTenant, BusyTopic, Traffic } from './protocol/traffic.js';
export type { Acknowledgement } from './publish/batch.js';
export type { BatchMessage, BatchResults } from './publish/batcher.js';
export type { MessageOptions, PublishOptions } from './publish/draft.js';
export type { Subscription } from './read/subscription.js';
