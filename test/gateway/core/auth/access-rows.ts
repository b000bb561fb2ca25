/**
 * One row for each route, by the name that /openapi.json gives it. A route without a row fails the access test.
 * Each request is valid for the tenant `acme` as `setUp` leaves it, and reaches something named `secret`.
 */
import { makeKey, makeTenant, ok, publish } from '../../../support/requests.js';

export interface Row {
  /** Who may call it: anyone, any credential, one of the tenant, the admin key, or the admin and metrics keys. */
  access: 'open' | 'any' | 'tenant' | 'admin' | 'metrics';
  /** Whether a suspended tenant is refused. */
  writes?: boolean;
  /** For a credential whose grants lie elsewhere, if not `forbidden`. `hidden`: it succeeds, and shows nothing. */
  narrow?: 'hidden' | 'not_found';
  /** Whether it only keeps a socket going, which the metrics key may do too. */
  upkeep?: boolean;
  /** Whether the WebSocket has a frame of its own for it, in place of a Request. */
  httpOnly?: boolean;
  /** What a caller who is let in gets, if not `ok`. */
  admitted?: string;
  /** `$receipt`, `$key` and `$delivery` stand for the ids of those that `setUp` made. */
  params?: Record<string, string | number>;
  query?: Record<string, string | number>;
  body?: unknown;
}

const topic = { topic: 'secret.a' };
const pattern = { pattern: 'secret.*' };
const membership = { subject: 'bob', ...topic };
const tenant = { tenant: 'acme' };
const read = { access: 'tenant' } as const;
const write = { access: 'tenant', writes: true } as const;
const admin = { access: 'admin' } as const;
const group = { group: 'secret.workers' };
const settling = { ...read, params: group, body: { deliveries: ['$delivery'] }, admitted: 'delivery_expired' };

export const ROWS: Record<string, Row> = {
  'gateway.health': { access: 'open' },
  'gateway.ready': { access: 'open' },
  'gateway.openapi': { access: 'open' },
  'stats.get': { access: 'metrics' },
  'stats.metrics': { access: 'metrics', httpOnly: true },

  'messages.publish': { ...write, httpOnly: true, params: topic, body: { text: 'new' } },
  'messages.publishBatch': { ...write, httpOnly: true, body: [{ ...topic, data: 'new' }] },
  'messages.read': { ...read, httpOnly: true, params: topic },
  'messages.readMany': { ...read, httpOnly: true, query: { topics: 'secret.*' } },
  'messages.export': { ...read, httpOnly: true, query: { topics: 'secret.*' } },

  'signals.send': { ...write, httpOnly: true, params: topic, body: { typing: true } },
  'presence.list': { ...read, params: topic },
  'import.put': {
    ...write,
    body: '{"type":"export","version":1,"id":"1","tenant":"a","createdAt":0}\n{"type":"end","lines":2,"quotas":{},"suspended":false}',
    admitted: 'conflict',
  },
  'import.abandon': { ...write, admitted: 'not_found' },

  'topics.put': { ...write, params: topic, body: { retention: null } },
  'topics.describe': { ...read, params: topic },
  'topics.policies': { ...read, params: topic },
  'topics.list': { ...read, narrow: 'hidden' },
  'overtaken.list': { ...read, query: { topics: 'secret.*', cursor: 'none' }, admitted: 'invalid_cursor' },
  'schedule.list': read,
  'scheduled.list': { ...read, params: topic },
  'scheduled.cancel': { ...write, params: { ...topic, id: 'secret' } },
  'policies.put': { ...write, params: pattern, body: { autoCreate: false } },
  'policies.get': { ...read, params: pattern },
  'policies.delete': { ...write, params: pattern },
  'policies.list': { ...read, narrow: 'hidden' },
  'views.put': { ...write, params: { view: 'secret.view' }, body: { topics: ['secret.*'] } },
  'views.get': { ...read, params: { view: 'secret.view' } },
  'views.delete': { ...write, params: { view: 'secret.view' } },
  'views.list': { ...read, narrow: 'hidden' },

  'members.put': { ...write, params: membership, body: { publish: false } },
  'members.delete': { ...read, params: { ...membership, subject: 'nobody' }, admitted: 'not_found' },
  'members.change': { ...write, body: { add: [membership] } },
  'members.get': { ...read, params: membership },
  'members.list': { ...read, params: topic },
  'inbox.list': { ...read, params: { subject: 'bob' } },
  'marks.put': { ...write, params: membership, body: { offset: 0 } },
  'subjects.delete': { ...write, params: { subject: 'bob' } },

  'kafkaGroups.list': { ...read, narrow: 'hidden' },
  'kafkaGroups.get': { ...read, params: group, admitted: 'not_found' },
  'kafkaGroups.seek': { ...write, params: group, body: { from: 'latest' }, admitted: 'not_found' },
  'kafkaGroups.previewSeek': { ...read, params: group, query: { from: 'latest' }, admitted: 'not_found' },
  'kafkaGroups.delete': { ...write, params: group, admitted: 'not_found' },
  'groups.put': { ...write, params: group, body: { topics: ['secret.*'] } },
  'groups.get': { ...read, params: group },
  'groups.list': { ...read, narrow: 'hidden' },
  'groups.topics': { ...read, params: group },
  'groups.seek': { ...write, params: group, body: { from: 'earliest' } },
  'groups.previewSeek': { ...read, params: group, query: { from: 'latest' } },
  'groups.retry': { ...write, params: { ...group, ...topic }, admitted: 'conflict' },
  'groups.skip': { ...write, params: { ...group, ...topic }, admitted: 'conflict' },
  'groups.redrive': { ...write, params: group, body: {}, admitted: 'invalid_request' },
  'groups.delete': { ...write, params: group },
  'groups.pull': { ...read, httpOnly: true, params: group, body: {} },
  'groups.ack': settling,
  'groups.nack': settling,
  'groups.extend': settling,
  'groups.release': settling,

  'topics.delete': { ...write, params: topic },
  'topics.deleteMatching': { ...write, query: { match: 'secret.*' } },
  'messages.deleteMatching': { ...write, query: { topics: 'secret.*', key: 'k' } },
  'messages.deleteOne': { ...write, params: { ...topic, offset: 0 } },
  'messages.deleteOldest': { ...write, params: topic, query: { before: 1 } },
  'deletions.get': { ...read, narrow: 'not_found', params: { id: '$receipt' } },
  'deletions.erase': { ...write, narrow: 'not_found', params: { id: '$receipt' } },
  'deletions.list': { ...read, narrow: 'hidden' },
  'audit.list': read,
  'connections.list': read,
  'connections.end': { ...read, params: { id: 'none' }, admitted: 'not_found' },
  'stats.top': { ...read, query: { of: 'topics' }, narrow: 'hidden' },

  'credential.get': { access: 'any', narrow: 'hidden' },
  'tokens.create': { ...read, body: { subject: 'ana', ttl: '1m', grants: { subscribe: ['secret.*'] } } },
  'tokens.revoke': { ...read, narrow: 'hidden', query: { subject: 'bob' } },
  'tenants.put': { ...admin, params: tenant, body: { quotas: { topics: 1 } } },
  'tenants.get': { ...admin, params: tenant },
  'tenants.list': admin,
  'tenants.delete': { ...admin, params: tenant },
  'keys.create': { ...admin, params: tenant, body: {} },
  'keys.list': { ...admin, params: tenant },
  'keys.revoke': { ...admin, params: { ...tenant, id: '$key' } },
};

export const EVERY_ACTION = (pattern: string) =>
  Object.fromEntries(['publish', 'subscribe', 'manage', 'delete', 'consume'].map((action) => [action, [pattern]]));

export async function setUp(adminHttp) {
  const owner = await makeTenant(adminHttp, 'acme');
  const stranger = await makeTenant(adminHttp, 'other');
  const narrow = await makeKey(adminHttp, 'acme', EVERY_ACTION('elsewhere.**'));
  await publish(
    owner.http,
    ['secret.a', 'secret.a', 'secret.gone'].map((name) => ({ topic: name, key: 'k', data: 'secret' })),
  );
  await publish(owner.http, [{ ...topic, id: 'secret', delay: '1d', data: 'secret' }]);
  await ok(owner.http.put('/v1/policies/secret.*', { retention: { maxAge: '30d' } }));
  await ok(owner.http.put('/v1/views/secret.view', { topics: ['secret.*'] }));
  await ok(owner.http.put('/v1/subjects/bob/topics/secret.a'));
  const receipt = await ok(owner.http.delete('/v1/topics/secret.gone'));
  await ok(owner.http.put('/v1/groups/secret.workers', { topics: ['secret.*'] }));
  const [{ delivery }] = (await ok(owner.http.post('/v1/groups/secret.workers/pull'))).messages;
  await ok(owner.http.post('/v1/groups/secret.workers/release', { deliveries: [delivery] }));
  return { owner, stranger, narrow, ids: { $receipt: receipt.id, $key: narrow.id, $delivery: delivery } };
}
