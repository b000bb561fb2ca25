/** A method for each operation of the API. Options pass through unchanged, so the gateway refuses a mistyped one. */
import { checkOptions } from './options.js';
import type * as api from './protocol/api.js';
import { ClientFrame, type OperationCall } from './protocol/frames.js';
import type { GroupConfig } from './protocol/groups.js';
import { normalizePattern } from './protocol/names.js';
import type { Requests } from './requests.js';
import { durationOf, type Topics } from './selection.js';
import type { Abortable } from './waiting.js';

type Name = keyof api.Operations;
type Answer<N extends Name> = Promise<api.Operations[N]['response']>;
type Query<N extends Name> = api.Operations[N] extends { query: infer Q } ? Q : never;
type Options<Q> = Q & Abortable;
type Size = number | string;

/** Operations that do no harm when made twice. */
const REPEATABLE = /\.(get|list|describe|put)$|^tokens\.create$|^groups\.topics$/;
const LONGEST_WAIT = '60s';

abstract class Resource {
  readonly #requests: Requests;

  constructor(requests: Requests) {
    this.#requests = requests;
  }

  /** `options` holds the signal and the query. `own` is what the method's other arguments add. */
  protected async call<N extends Name>(
    operation: N,
    params: object,
    options: Abortable | undefined,
    own: { query?: object; body?: object } = {},
  ): Answer<N> {
    const { signal, ...query } = checkOptions(options ?? {});
    const call: OperationCall = { operation, params, query: { ...query, ...own.query }, body: own.body };
    return this.#requests.send(ClientFrame.Request, call, { repeatable: REPEATABLE.test(operation), signal });
  }
}

export class TopicsResource extends Resource {
  /** Creates a topic, or replaces its own settings. */
  put(topic: string, config: api.TopicConfig<Size> = {}, options?: Abortable): Answer<'topics.put'> {
    return this.call('topics.put', { topic }, options, { body: config });
  }

  describe(topic: string, options?: Abortable): Answer<'topics.describe'> {
    return this.call('topics.describe', { topic }, options);
  }

  list(options?: Options<api.PageQuery & { prefix?: string }>): Answer<'topics.list'> {
    return this.call('topics.list', {}, options);
  }

  delete(topic: string, options?: Options<api.DeleteTopicQuery>): Promise<api.Receipt> {
    return this.call('topics.delete', { topic }, options);
  }

  /** Deletes every topic that the pattern matches. */
  deleteMatching(pattern: string, options?: Options<api.DeleteTopicQuery>): Promise<api.Receipt> {
    return this.call('topics.deleteMatching', {}, options, { query: { match: pattern } });
  }
}

export class MessagesResource extends Resource {
  /** Deletes one key's or one publisher's messages so far, in all of these topics. */
  async deleteMatching(
    topics: Topics,
    selector: Options<api.EraseQuery & ({ key: string } | { publisher: string })>,
  ): Promise<api.Receipt> {
    const list = [topics].flat();
    // The list travels joined by commas, so a comma in a name would widen the deletion.
    for (const pattern of list) normalizePattern(pattern);
    return this.call('messages.deleteMatching', {}, selector, { query: { topics: list.join(',') } });
  }

  deleteOne(topic: string, offset: number, options?: Options<api.EraseQuery>): Promise<api.Receipt> {
    return this.call('messages.deleteOne', { topic, offset }, options);
  }

  /** Deletes the messages below the offset `before`. */
  deleteOldest(topic: string, options: Options<api.EraseQuery & { before: number }>): Promise<api.Receipt> {
    return this.call('messages.deleteOldest', { topic }, options);
  }
}

export class PoliciesResource extends Resource {
  put(pattern: string, config: api.PolicyConfig<Size>, options?: Abortable): Promise<api.Policy> {
    return this.call('policies.put', { pattern }, options, { body: config });
  }

  get(pattern: string, options?: Abortable): Promise<api.Policy> {
    return this.call('policies.get', { pattern }, options);
  }

  list(options?: Options<api.PageQuery>): Answer<'policies.list'> {
    return this.call('policies.list', {}, options);
  }

  delete(pattern: string, options?: Abortable): Promise<api.Policy> {
    return this.call('policies.delete', { pattern }, options);
  }
}

export class GroupsResource extends Resource {
  /** Creates a group, or replaces its settings and keeps its progress. */
  put(group: string, config: GroupConfig, options?: Abortable): Answer<'groups.put'> {
    return this.call('groups.put', { group }, options, { body: config });
  }

  /** The settings, with the lag, the messages in flight and the number of stuck topics. */
  get(group: string, options?: Abortable): Answer<'groups.get'> {
    return this.call('groups.get', { group }, options);
  }

  list(options?: Options<api.PageQuery>): Answer<'groups.list'> {
    return this.call('groups.list', {}, options);
  }

  /** The topics that a failed message holds up. */
  topics(group: string, options?: Options<api.PageQuery>): Answer<'groups.topics'> {
    return this.call('groups.topics', { group }, options);
  }

  /** Forgets the group's progress and its leases, and starts it again from `earliest`, `latest` or a time. */
  seek(group: string, from: string | Date, options?: Abortable): Answer<'groups.seek'> {
    return this.call('groups.seek', { group }, options, { body: { from } });
  }

  delete(group: string, options?: Abortable): Answer<'groups.delete'> {
    return this.call('groups.delete', { group }, options);
  }
}

export class DeletionsResource extends Resource {
  /** With `wait` (at most 60 s), answers as soon as the receipt says `erased`, or when that time is up. */
  get(id: string, options: Options<{ wait?: string | number }> = {}): Promise<api.Receipt> {
    return this.call('deletions.get', { id }, options, { query: { wait: durationOf(options.wait) } });
  }

  list(options?: Options<Query<'deletions.list'>>): Answer<'deletions.list'> {
    return this.call('deletions.list', {}, options);
  }

  /** Resolves when the receipt says `erased`, however long that takes. */
  async wait(id: string, options?: Abortable): Promise<api.Receipt> {
    for (;;) {
      const receipt = await this.get(id, { ...options, wait: LONGEST_WAIT });
      if (receipt.state === 'erased') return receipt;
    }
  }
}

export class AuditResource extends Resource {
  list(options?: Options<Query<'audit.list'>>): Answer<'audit.list'> {
    return this.call('audit.list', {}, options);
  }
}

export class TenantsResource extends Resource {
  /** Creates a tenant, or replaces its quotas and whether it is suspended. */
  put(tenant: string, config: api.TenantConfig = {}, options?: Abortable): Answer<'tenants.put'> {
    return this.call('tenants.put', { tenant }, options, { body: config });
  }

  get(tenant: string, options?: Abortable): Answer<'tenants.get'> {
    return this.call('tenants.get', { tenant }, options);
  }

  list(options?: Options<api.PageQuery>): Answer<'tenants.list'> {
    return this.call('tenants.list', {}, options);
  }

  /** Ends the tenant's connections and credentials, and erases all that it had. */
  delete(tenant: string, options?: Options<api.EraseQuery>): Promise<api.Receipt> {
    return this.call('tenants.delete', { tenant }, options);
  }
}

export class KeysResource extends Resource {
  /** The answer is the only place where the key is ever shown. */
  create(tenant: string, key: { name?: string; grants?: api.Grants } = {}, options?: Abortable): Answer<'keys.create'> {
    return this.call('keys.create', { tenant }, options, { body: key });
  }

  list(tenant: string, options?: Options<api.PageQuery>): Answer<'keys.list'> {
    return this.call('keys.list', { tenant }, options);
  }

  /** Revokes the key, and the tokens made from it. */
  revoke(tenant: string, id: string, options?: Abortable): Answer<'keys.revoke'> {
    return this.call('keys.revoke', { tenant, id }, options);
  }
}

export class StatsResource extends Resource {
  /** The whole gateway's totals and partitions. It needs the admin key or a metrics key. */
  get(options?: Abortable): Answer<'stats.get'> {
    return this.call('stats.get', {}, options);
  }
}

/** Only a cluster has these, and they need the admin key. */
export class NodesResource extends Resource {
  list(options?: Abortable): Answer<'nodes.list'> {
    return this.call('nodes.list', {}, options);
  }

  /** Forgets a lost node, so that erasure stops waiting for it. Destroy its data folder first. */
  retire(id: string, options?: Abortable): Answer<'nodes.retire'> {
    return this.call('nodes.retire', { id }, options);
  }
}

export class TokensResource extends Resource {
  create(request: api.TokenRequest, options?: Abortable): Answer<'tokens.create'> {
    return this.call('tokens.create', {}, options, { body: request });
  }

  /** Revokes the subject's tokens so far. */
  revoke(subject: string, options?: Abortable): Answer<'tokens.revoke'> {
    return this.call('tokens.revoke', {}, options, { query: { subject } });
  }
}
