/** The settings that the core, the cluster and the transports read. `server/config/` describes and parses them. */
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

export interface CoreConfig {
  data: string;
  /** Empty when the key is to come from the data folder. The core's copy has only the keys that authenticate. */
  adminKeys: string[];
  metricsKeys: string[];
  /** `['*']` allows every origin, and `[]` none. */
  corsOrigins: string[];
  allowDelete: boolean;
  recreateGuardMs: number;
  receiptRetentionMs: number;
  sendBudgetBytes: number;
  selectionBudgetBytes: number;
  sessionRetentionMs: number;
  authTimeoutMs: number;
  heartbeatMs: number;
  keepAliveMs: number;
  drainTimeoutMs: number;
  limits: Limits;
  store: StoreSettings;
}
