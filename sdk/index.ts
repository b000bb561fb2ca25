/** `topicmux/sdk`: the client, for Node and browsers. Everything exported here is a promise to its users. */
/// <reference lib="es2022" preserve="true" />

export { type Client, connect } from './client.js';
export type { ConnectionState, StateListener } from './connection/connection.js';
export type { ConnectOptions } from './connection/options.js';
export type { ConsumeOptions, Group } from './groups/group.js';
export type { Job, NackOptions } from './groups/job.js';
export type { Message, Page } from './messages/message.js';
export { segment, unsegment } from './messages/segment.js';
export type { ReadOptions, SubscribeOptions, Topics } from './messages/selection.js';
export type {
  AuditEntry,
  ClusterNode,
  Grants,
  KeyInfo,
  Listing,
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
  TopicConfig,
  TopicInfo,
} from './protocol/api.js';
export { type ErrorCode, TopicmuxError } from './protocol/errors.js';
export type { GroupConfig, GroupDefinition, GroupInfo, StuckTopic } from './protocol/groups.js';
export type { Stats } from './protocol/stats.js';
export type { Acknowledgement } from './publish/batch.js';
export type { BatchMessage, BatchResults } from './publish/batcher.js';
export type { MessageOptions, PublishOptions } from './publish/draft.js';
export type { Subscription } from './read/subscription.js';
