/** A method for each operation of the API. Options pass through unchanged, so the gateway refuses a mistyped one. */
import { checkNoMoreArguments, checkOptions, signalOf, withOwn } from '../connection/options.js';
import type { Abortable } from '../connection/waiting.js';
import { durationOf, type Topics } from '../messages/selection.js';
import type * as api from '../protocol/api.js';
import { ClientFrame, type OperationCall } from '../protocol/frames.js';
import type { GroupConfig, RedriveRequest, RetryOptions } from '../protocol/groups.js';
import type { MemberOptions, MembershipChanges } from '../protocol/members.js';
import { normalizePattern } from '../protocol/names.js';
import type { Busiest, BusiestQuery } from '../protocol/traffic.js';
import type { Requests } from './requests.js';

type Name = keyof api.Operations;
type Answer<N extends Name> = Promise<api.Operations[N]['response']>;
type Query<N extends Name> = api.Operations[N] extends { query: infer Q } ? Q : never;
type Options<Q> = Q & Abortable;
type Size = number | string;

/** Operations that do no harm when made twice. */
const REPEATABLE =
  /\.(get|list|describe|put|top|topics|policies|previewSeek)$|^(tokens\.create|deletions\.erase|nodes\.drain)$/;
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
  put(
    topic: string,
    config: api.TopicChange = {},
    options?: Options<Query<'topics.put'>>,
    ...extra: []
  ): Answer<'topics.put'> {
    return this.call('topics.put', { topic }, options, extra, { body: config });
  }

  describe(topic: string, options?: Abortable, ...extra: []): Answer<'topics.describe'> {
    return this.call('topics.describe', { topic }, options, extra);
  }

  list(options?: Options<api.PageQuery & { prefix?: string }>, ...extra: []): Answer<'topics.list'> {
    return this.call('topics.list', {}, options, extra);
  }

  /** The policies that match the name, most specific first. The topic need not exist. */
  policies(topic: string, options?: Abortable, ...extra: []): Answer<'topics.policies'> {
    return this.call('topics.policies', { topic }, options, extra);
  }

  /** Lists who is present in a topic. `client.presence` follows it. */
  presence(topic: string, options?: Options<api.PageQuery>, ...extra: []): Answer<'presence.list'> {
    return this.call('presence.list', { topic }, options, extra);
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
    selector: Options<api.EraseQuery & ({ key: string } | { keyBase64: string } | { publisher: string })>,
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

export class ScheduledResource extends Resource {
  /** A topic's scheduled messages, soonest first. */
  list(topic: string, options?: Options<api.PageQuery>, ...extra: []): Answer<'scheduled.list'> {
    return this.call('scheduled.list', { topic }, options, extra);
  }

  /** All of the tenant's, by topic and then soonest first. It needs a key without grants. */
  listAll(options?: Options<api.PageQuery>, ...extra: []): Answer<'schedule.list'> {
    return this.call('schedule.list', {}, options, extra);
  }

  /** Once it has resolved, the message is never appended. */
  cancel(
    topic: string,
    id: string,
    options?: Options<Query<'scheduled.cancel'>>,
    ...extra: []
  ): Answer<'scheduled.cancel'> {
    return this.call('scheduled.cancel', { topic, id }, options, extra);
  }
}

export class MembersResource extends Resource {
  /** Makes the subject a member of the topic, or changes its rights there. It creates the topic. */
  put(
    subject: string,
    topic: string,
    rights: MemberOptions = {},
    options?: Abortable,
    ...extra: []
  ): Answer<'members.put'> {
    return this.call('members.put', { subject, topic }, options, extra, { body: rights });
  }

  /** The topic's entry in the subject's inbox. A key gets `not_found` if the subject is no member. */
  get(subject: string, topic: string, options?: Abortable, ...extra: []): Answer<'members.get'> {
    return this.call('members.get', { subject, topic }, options, extra);
  }

  /** Once it resolves, nothing more of the topic reaches the subject. */
  delete(subject: string, topic: string, options?: Abortable, ...extra: []): Answer<'members.delete'> {
    return this.call('members.delete', { subject, topic }, options, extra);
  }

  /** Adds and removes many. Each change stands alone, so check `failed`. */
  change(changes: MembershipChanges, options?: Abortable, ...extra: []): Answer<'members.change'> {
    return this.call('members.change', {}, options, extra, { body: changes });
  }

  list(topic: string, options?: Options<Query<'members.list'>>, ...extra: []): Answer<'members.list'> {
    return this.call('members.list', { topic }, options, extra);
  }
}

export class SubjectsResource extends Resource {
  /** The subject's topics in name order, each with its unread count and its last message. */
  inbox(subject: string, options?: Options<api.PageQuery>, ...extra: []): Answer<'inbox.list'> {
    return this.call('inbox.list', { subject }, options, extra);
  }

  /** Records that the subject has read the topic up to and including `offset`. The mark only moves forward. */
  markRead(subject: string, topic: string, offset: number, options?: Abortable, ...extra: []): Answer<'marks.put'> {
    return this.call('marks.put', { subject, topic }, options, extra, { body: { offset } });
  }

  /** Ends the subject's tokens and connections, and erases its memberships, its marks and all that it published. */
  forget(subject: string, options?: Options<api.EraseQuery>, ...extra: []): Promise<api.Receipt> {
    return this.call('subjects.delete', { subject }, options, extra);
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

export class ViewsResource extends Resource {
  put(view: string, config: api.ViewConfig, options?: Abortable, ...extra: []): Promise<api.View> {
    return this.call('views.put', { view }, options, extra, { body: config });
  }

  get(view: string, options?: Abortable, ...extra: []): Promise<api.View> {
    return this.call('views.get', { view }, options, extra);
  }

  list(options?: Options<api.PageQuery>, ...extra: []): Answer<'views.list'> {
    return this.call('views.list', {}, options, extra);
  }

  delete(view: string, options?: Abortable, ...extra: []): Promise<api.View> {
    return this.call('views.delete', { view }, options, extra);
  }
}

/** The consumer groups of Kafka's clients. */
export class KafkaGroupsResource extends Resource {
  list(options?: Options<api.PageQuery>, ...extra: []): Answer<'kafkaGroups.list'> {
    return this.call('kafkaGroups.list', {}, options, extra);
  }

  /** Its members, and one page of its offsets. */
  get(group: string, options?: Options<api.PageQuery>, ...extra: []): Answer<'kafkaGroups.get'> {
    return this.call('kafkaGroups.get', { group }, options, extra);
  }

  /** Moves a group that has no members to `earliest`, `latest` or a time. In one `topic`, an offset will do too. */
  async seek(
    group: string,
    from: string | number | Date,
    options: Options<{ topic?: string }> = {},
    ...extra: []
  ): Answer<'kafkaGroups.seek'> {
    const { topic, ...rest } = checkOptions(options);
    return this.call('kafkaGroups.seek', { group }, rest, extra, { body: { from, topic } });
  }

  /** Counts the unread messages that `seek` would pass over, and changes nothing. */
  async previewSeek(
    group: string,
    from: string | number | Date,
    options: Options<{ topic?: string }> = {},
    ...extra: []
  ): Answer<'kafkaGroups.previewSeek'> {
    const { topic, ...rest } = checkOptions(options);
    return this.call('kafkaGroups.previewSeek', { group }, rest, extra, { query: { from, topic } });
  }

  /** Removes a group that has no members, with its offsets. */
  delete(group: string, options?: Abortable, ...extra: []): Answer<'kafkaGroups.delete'> {
    return this.call('kafkaGroups.delete', { group }, options, extra);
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

  /** Ends a stuck topic's pause now. */
  retry(group: string, topic: string, options?: Options<RetryOptions>, ...extra: []): Answer<'groups.retry'> {
    return this.call('groups.retry', { group, topic }, options, extra);
  }

  /**
   * Finishes the message that holds a topic up, for this group alone. It becomes a dead letter if the group has them.
   */
  skip(group: string, topic: string, options?: Options<RetryOptions>, ...extra: []): Answer<'groups.skip'> {
    return this.call('groups.skip', { group, topic }, options, extra);
  }

  /** Delivers the group's dead letters again, to this group alone, with fresh attempts. */
  async redrive(
    group: string,
    options: Options<RedriveRequest & Query<'groups.redrive'>> = {},
    ...extra: []
  ): Answer<'groups.redrive'> {
    const { topics, filter, ...rest } = checkOptions(options);
    return this.call('groups.redrive', { group }, rest, extra, { body: { topics, filter } });
  }

  /** Forgets the group's progress and its leases, and starts it again from `earliest`, `latest` or a time. */
  seek(group: string, from: string | Date, options?: Abortable, ...extra: []): Answer<'groups.seek'> {
    return this.call('groups.seek', { group }, options, extra, { body: { from } });
  }

  /** Counts the unfinished messages that such a seek would pass over, and changes nothing. */
  previewSeek(group: string, from: string | Date, options?: Abortable, ...extra: []): Answer<'groups.previewSeek'> {
    return this.call('groups.previewSeek', { group }, options, extra, { query: { from } });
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

  /** Starts a waiting receipt's erasure now. It does not wait for the end of it. */
  erase(id: string, options?: Abortable, ...extra: []): Promise<api.Receipt> {
    return this.call('deletions.erase', { id }, options, extra);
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

/** These need a key without grants. */
export class ConnectionsResource extends Resource {
  /** The tenant's connections, on every node. */
  list(options?: Options<Query<'connections.list'>>, ...extra: []): Answer<'connections.list'> {
    return this.call('connections.list', {}, options, extra);
  }

  /** Its client may connect again. To prevent that, revoke its credential. */
  end(id: string, options?: Abortable, ...extra: []): Answer<'connections.end'> {
    return this.call('connections.end', { id }, options, extra);
  }
}

export class StatsResource extends Resource {
  /** The whole gateway's totals and partitions. It needs the admin key or a metrics key. */
  get(options?: Abortable, ...extra: []): Answer<'stats.get'> {
    return this.call('stats.get', {}, options, extra);
  }

  /** The busiest of the last minute. `tenants` needs the admin key, and `topics` gives those that you may list. */
  top<Of extends keyof Busiest>(of: Of, options?: Options<BusiestQuery>, ...extra: []): Promise<Busiest[Of]> {
    return this.call('stats.top', {}, options, extra, { query: { of } }) as Promise<Busiest[Of]>;
  }
}

/** Only a cluster has these, and they need the admin key. */
export class NodesResource extends Resource {
  list(options?: Abortable, ...extra: []): Answer<'nodes.list'> {
    return this.call('nodes.list', {}, options, extra);
  }

  /** Has a running node hand its partitions to the others, in the background. A restart undoes that. */
  drain(id: string, options?: Abortable, ...extra: []): Answer<'nodes.drain'> {
    return this.call('nodes.drain', { id }, options, extra);
  }

  /** Forgets a lost node, so that erasure stops waiting for it. Destroy its data folder first. */
  retire(id: string, options?: Abortable, ...extra: []): Answer<'nodes.retire'> {
    return this.call('nodes.retire', { id }, options, extra);
  }
}

export class CredentialResource extends Resource {
  /** The kind, the tenant and the grants of the client's own key or token. */
  get(options?: Abortable, ...extra: []): Answer<'credential.get'> {
    return this.call('credential.get', {}, options, extra);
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
