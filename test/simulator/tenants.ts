import { covers } from '../../sdk/protocol/names.js';
import type { Rules, TenantRules, TopicSettings } from '../../storage/api/rules.js';

/** The rules that the gateway would keep in the control partition. A tenant has at most one policy. */
export class Tenants implements Rules {
  readonly reserved = {};
  readonly live = [1, 2];
  readonly policies = new Map<number, { pattern: string; settings: TopicSettings }>();
  #lastId = 2;

  get everIds() {
    return Array.from({ length: this.#lastId }, (_, index) => index + 1);
  }

  exists(tenant: number) {
    return this.live.includes(tenant);
  }

  /** Deletes the tenant, and makes another with a new id. */
  replace(tenant: number) {
    this.live[this.live.indexOf(tenant)] = ++this.#lastId;
    this.policies.delete(tenant);
  }

  policyFor(tenant: number, topic: string): TopicSettings {
    const policy = this.policies.get(tenant);
    return policy && covers(policy.pattern, topic) ? policy.settings : {};
  }

  tenant(id: number): TenantRules | undefined {
    const policy = this.policies.has(id) ? (topic: string) => this.policyFor(id, topic) : undefined;
    return this.exists(id) ? { maxTopics: undefined, maxStoredBytes: undefined, policy } : undefined;
  }
}
