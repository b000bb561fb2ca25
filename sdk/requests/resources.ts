/** A method for each operation of the API. Options pass through unchanged, so the gateway refuses a mistyped one. */
import { checkNoMoreArguments, checkOptions, signalOf, withOwn } from '../connection/options.js';
import type { Abortable } from '../connection/waiting.js';
import { durationOf, type Topics } from '../messages/selection.js';
import type * as api from '../protocol/api.js';
import { ClientFrame, type OperationCall } from '../protocol/frames.js';
import type { GroupConfig } from '../protocol/groups.js';
import { normalizePattern } from '../protocol/names.js';
import type { Requests } from './requests.js';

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

  /** `options` holds the signal and the query, and `own` the method's other arguments. `extra` must be empty. */
  protected async call<N extends Name>(
    operation: N,
    params: object,
    options: Abortable | undefined,
    extra: readonly unknown[],
    own: { query?: object; body?: object } = {},
  ): Answer<N> {
    checkNoMoreArguments(extra);
    const { signal, ...query } = checkOptions(options ?? {});
    const call: OperationCall = { operation, params, query: withOwn(query, own.query), body: own.body };
    return this.#requests.send(ClientFrame.Request, call, { repeatable: REPEATABLE.test(operation), signal });
  }
}

export class TopicsResource extends Resource {
  /** Creates a topic, or replaces its own settings. */
  put(topic: string, config: api.TopicConfig<Size> = {}, options?: Abortable, ...extra: []): Answer<'topics.put'> {
    return this.call('topics.put', { topic }, options, extra, { body: config });
  }

  describe(topic: string, options?: Abortable, ...extra: []): Answer<'topics.describe'> {
    return this.call('topics.describe', { topic }, options, extra);
  }

  list(options?: Options<api.PageQuery & { prefix?: string }>, ...extra: []): Answer<'topics.list'> {
    return this.call('topics.list', {}, options, extra);
  }

  delete(topic: string, options?: Options<api.DeleteTopicQuery>, ...extra: []): Promise<api.Receipt> {
    return this.call('topics.delete', { topic }, options, extra);
  }

  /** Deletes every topic that the pattern matches. */
  deleteMatching(pattern: string, options?: Options<api.DeleteTopicQuery>, ...extra: []): Promise<api.Receipt> {
    return this.call('topics.deleteMatching', {}, options, extra, { query: { match: pattern } });
  }
}

export class MessagesResource extends Resource {
  /** Deletes one key's or one publisher's messages so far, in all of these topics. */
  async deleteMatching(
    topics: Topics,
    selector: Options<api.EraseQuery & ({ key: string } | { publisher: string })>,
    ...extra: []
  ): Promise<api.Receipt> {
    checkNoMoreArguments(extra);
    const list = [topics].flat();
    // The list travels joined by commas, so a comma in a name would widen the deletion.
    for (const pattern of list) normalizePattern(pattern);
    return this.call('messages.deleteMatching', {}, selector, extra, { query: { topics: list.join(',') } });
  }

  deleteOne(topic: string, offset: number, options?: Options<api.EraseQuery>, ...extra: []): Promise<api.Receipt> {
    return this.call('messages.deleteOne', { topic, offset }, options, extra);
  }

  /** Deletes the messages below the offset `before`. */
  deleteOldest(
    topic: string,
    options: Options<api.EraseQuery & { before: number }>,
    ...extra: []
  ): Promise<api.Receipt> {
    return this.call('messages.deleteOldest', { topic }, options, extra);
  }
}

export class PoliciesResource extends Resource {
  put(pattern: string, config: api.PolicyConfig<Size>, options?: Abortable, ...extra: []): Promise<api.Policy> {
    return this.call('policies.put', { pattern }, options, extra, { body: config });
  }

  get(pattern: string, options?: Abortable, ...extra: []): Promise<api.Policy> {
    return this.call('policies.get', { pattern }, options, extra);
  }

  list(options?: Options<api.PageQuery>, ...extra: []): Answer<'policies.list'> {
    return this.call('policies.list', {}, options, extra);
  }

  delete(pattern: string, options?: Abortable, ...extra: []): Promise<api.Policy> {
    return this.call('policies.delete', { pattern }, options, extra);
  }
}

export class GroupsResource extends Resource {
  /** Creates a group, or replaces its settings and keeps its progress. */
  put(group: string, config: GroupConfig, options?: Abortable, ...extra: []): Answer<'groups.put'> {
    return this.call('groups.put', { group }, options, extra, { body: config });
  }

  /** The settings, with the lag, the messages in flight and the number of stuck topics. */
  get(group: string, options?: Abortable, ...extra: []): Answer<'groups.get'> {
    return this.call('groups.get', { group }, options, extra);
  }

  list(options?: Options<api.PageQuery>, ...extra: []): Answer<'groups.list'> {
    return this.call('groups.list', {}, options, extra);
  }

  /** The topics that a failed message holds up. */
  topics(group: string, options?: Options<api.PageQuery>, ...extra: []): Answer<'groups.topics'> {
    return this.call('groups.topics', { group }, options, extra);
  }

  /** Forgets the group's progress and its leases, and starts it again from `earliest`, `latest` or a time. */
  seek(group: string, from: string | Date, options?: Abortable, ...extra: []): Answer<'groups.seek'> {
    return this.call('groups.seek', { group }, options, extra, { body: { from } });
  }

  delete(group: string, options?: Abortable, ...extra: []): Answer<'groups.delete'> {
    return this.call('groups.delete', { group }, options, extra);
  }
}

export class DeletionsResource extends Resource {
  /** With `wait` (at most 60 s), answers as soon as the receipt says `erased`, or when that time is up. */
  async get(id: string, options: Options<{ wait?: string | number }> = {}, ...extra: []): Promise<api.Receipt> {
    const { wait, ...rest } = checkOptions(options);
    return this.call('deletions.get', { id }, rest, extra, { query: { wait: durationOf(wait) } });
  }

  list(options?: Options<Query<'deletions.list'>>, ...extra: []): Answer<'deletions.list'> {
    return this.call('deletions.list', {}, options, extra);
  }

  /** Resolves when the receipt says `erased`, however long that takes. */
  async wait(id: string, options?: Abortable, ...extra: []): Promise<api.Receipt> {
    checkNoMoreArguments(extra);
    const signal = signalOf(options ?? {});
    for (;;) {
      const receipt = await this.get(id, { signal, wait: LONGEST_WAIT });
      if (receipt.state === 'erased') return receipt;
    }
  }
}

export class AuditResource extends Resource {
  list(options?: Options<Query<'audit.list'>>, ...extra: []): Answer<'audit.list'> {
    return this.call('audit.list', {}, options, extra);
  }
}

export class TenantsResource extends Resource {
  /** Creates a tenant, or replaces its quotas and whether it is suspended. */
  put(tenant: string, config: api.TenantConfig = {}, options?: Abortable, ...extra: []): Answer<'tenants.put'> {
    return this.call('tenants.put', { tenant }, options, extra, { body: config });
  }

  get(tenant: string, options?: Abortable, ...extra: []): Answer<'tenants.get'> {
    return this.call('tenants.get', { tenant }, options, extra);
  }

  list(options?: Options<api.PageQuery>, ...extra: []): Answer<'tenants.list'> {
    return this.call('tenants.list', {}, options, extra);
  }

  /** Ends the tenant's connections and credentials, and erases all that it had. */
  delete(tenant: string, options?: Options<api.EraseQuery>, ...extra: []): Promise<api.Receipt> {
    return this.call('tenants.delete', { tenant }, options, extra);
  }
}

export class KeysResource extends Resource {
  /** The answer is the only place where the key is ever shown. */
  create(
    tenant: string,
    key: { name?: string; grants?: api.Grants } = {},
    options?: Abortable,
    ...extra: []
  ): Answer<'keys.create'> {
    return this.call('keys.create', { tenant }, options, extra, { body: key });
  }

  list(tenant: string, options?: Options<api.PageQuery>, ...extra: []): Answer<'keys.list'> {
    return this.call('keys.list', { tenant }, options, extra);
  }

  /** Revokes the key, and the tokens made from it. */
  revoke(tenant: string, id: string, options?: Abortable, ...extra: []): Answer<'keys.revoke'> {
    return this.call('keys.revoke', { tenant, id }, options, extra);
  }
}

export class StatsResource extends Resource {
  /** The whole gateway's totals and partitions. It needs the admin key or a metrics key. */
  get(options?: Abortable, ...extra: []): Answer<'stats.get'> {
    return this.call('stats.get', {}, options, extra);
  }
}

/** Only a cluster has these, and they need the admin key. */
export class NodesResource extends Resource {
  list(options?: Abortable, ...extra: []): Answer<'nodes.list'> {
    return this.call('nodes.list', {}, options, extra);
  }

  /** Forgets a lost node, so that erasure stops waiting for it. Destroy its data folder first. */
  retire(id: string, options?: Abortable, ...extra: []): Answer<'nodes.retire'> {
    return this.call('nodes.retire', { id }, options, extra);
  }
}

export class TokensResource extends Resource {
  create(request: api.TokenRequest, options?: Abortable, ...extra: []): Answer<'tokens.create'> {
    return this.call('tokens.create', {}, options, extra, { body: request });
  }

  /** Revokes the subject's tokens so far. */
  revoke(subject: string, options?: Abortable, ...extra: []): Answer<'tokens.revoke'> {
    return this.call('tokens.revoke', {}, options, extra, { query: { subject } });
  }
}
