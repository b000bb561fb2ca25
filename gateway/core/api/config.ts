/** The settings that the core, the cluster and the transports read. `server/config/` describes and parses them. */
import type { Grants } from '../../../sdk/protocol/api.js';
import type { StoreSettings } from '../../../storage/api/settings.js';

export interface Limits {
  payloadBytes: number;
  keyBytes: number;
  /** Headers on one message, and their names and values in all. */
  headers: number;
  headerBytes: number;
  /** One request body or one frame, and the messages in it. */
  requestBytes: number;
  batchMessages: number;
  jsonDepth: number;
  filterBytes: number;
  /** Names or patterns in one read. */
  readTopics: number;
  /** On one connection. */
  subscriptions: number;
}

/** The identity provider whose tokens the gateway takes. */
export interface ProviderConfig {
  issuer: string;
  /** A token must be meant for one of them. */
  audiences: string[];
  jwksUrl: string;
  subjectClaim: string;
  /** Undefined when every token is for the default tenant. */
  tenantClaim: string | undefined;
  /** A template, in which `{subject}` stands for a token's subject. */
  grants: Grants;
}

export interface CoreConfig {
  data: string;
  /** Empty when the key is to come from the data folder. The core's copy has only the keys that authenticate. */
  adminKeys: string[];
  metricsKeys: string[];
  provider: ProviderConfig | undefined;
  /** `['*']` allows every origin, and `[]` none. */
  corsOrigins: string[];
  allowDelete: boolean;
  logLevel: string;
  recreateGuardMs: number;
  receiptRetentionMs: number;
  sendBudgetBytes: number;
  selectionBudgetBytes: number;
  presenceBudgetBytes: number;
  sessionRetentionMs: number;
  kafkaGroupRetentionMs: number;
  authTimeoutMs: number;
  heartbeatMs: number;
  keepAliveMs: number;
  drainTimeoutMs: number;
  limits: Limits;
  store: StoreSettings;
}
