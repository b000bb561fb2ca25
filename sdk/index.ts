/** `topicmux/sdk`: the client, for Node and browsers. Everything exported here is a promise to its users. */
/// <reference lib="es2022" preserve="true" />
export type { Acknowledgement } from './batch.js';
export { type Client, connect } from './client.js';
export type { ConnectionState, StateListener } from './connection.js';
export type { MessageOptions, PublishOptions } from './draft.js';
export type { ConsumeOptions, Group } from './group.js';
export type { Job, NackOptions } from './group-job.js';
export type { Message, Page } from './message.js';
export type { ConnectOptions } from './options.js';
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
export type { BatchMessage, BatchResults } from './publisher.js';
export { segment, unsegment } from './segment.js';
export type { ReadOptions, SubscribeOptions, Topics } from './selection.js';
export type { Subscription } from './subscription.js';
