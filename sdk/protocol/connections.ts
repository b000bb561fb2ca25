/** Who is connected, as the API shows it. */

/** `http` is a request that stays open: a long-poll, a pull that waits, or an export. */
export type Transport = 'websocket' | 'event-stream' | 'kafka' | 'http';

export interface SubscriptionInfo {
  /** Its names and patterns, up to 10 of them. */
  topics: string[];
  topicCount: number;
  /** How many offsets are left to send. Null for a pattern, a list or a view. */
  lag: number | null;
  /** How long it has been since nothing was left to send. It is 0 while the reader keeps up. */
  behindMs: number;
}

export interface ConnectionInfo {
  id: string;
  transport: Transport;
  /** `admin`, `key:<id>` or `token:<keyed hash of its subject>`, as in the audit trail and the log. */
  actor: string;
  /** A token's subject. */
  subject: string | null;
  /** The IP address at the other end of the socket, which may be a proxy's. */
  address: string | null;
  /** What the client calls itself: its `User-Agent`, or a Kafka client's id. */
  client: string | null;
  connectedAt: number;
  /** In a cluster: the node that it is connected to. */
  node?: string;
  /** It is the WebSocket that asked for the list. */
  self?: true;
  /** What has been sent to the client, and still waits in the gateway. */
  queuedBytes: number;
  /** Up to 20, those furthest behind first. A Kafka client has one for each topic that it fetches. */
  subscriptions: SubscriptionInfo[];
  subscriptionCount: number;
}

export interface ConnectionList {
  /** Oldest first. */
  connections: ConnectionInfo[];
  next: string | null;
  /** In a cluster: the nodes that did not answer, if there were any. */
  unreachable?: string[];
}
