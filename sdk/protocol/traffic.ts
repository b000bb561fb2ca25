/** What tenants publish and are delivered, as the API shows it. */

export interface Traffic {
  messages: number;
  bytes: number;
}

export interface BusyTenant {
  tenant: string;
  published: Traffic;
  delivered: Traffic;
}

export interface BusyTopic {
  tenant: string;
  topic: string;
  published: Traffic;
}

export interface BusiestQuery {
  /** 10 unless given, and at most 100. */
  limit?: number;
  /** For the admin: `*` gives the topics of all tenants. */
  tenants?: '*';
}

interface LastMinute {
  /** When the counts begin: about a minute ago. */
  since: number;
  /** In a cluster: the nodes that did not answer, if there were any. */
  unreachable?: string[];
}

/** Each list has the one with the most messages first. */
export interface Busiest {
  tenants: LastMinute & { tenants: BusyTenant[] };
  topics: LastMinute & { topics: BusyTopic[] };
}
