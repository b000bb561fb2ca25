/** A tenant with one of everything that an exact export carries, and what a client can see of a tenant. */
import { groupAt } from './groups.js';
import type { Http } from './http.js';
import { listAll, ok, publish, readAll } from './requests.js';

const rounds = (count: number, first = 0) =>
  Array.from({ length: count * 12 }, (_, n) => ({ topic: `orders.${n % 12}`, data: first + n }));

export async function fillTenant(http: Http) {
  await ok(http.put('/v1/policies/**', { retention: { maxAge: '30d' } }));
  await ok(http.put('/v1/policies/old.*', { retention: null }));
  await ok(http.put('/v1/policies/closed.*', { autoCreate: false }));
  await ok(http.put('/v1/topics/closed.empty', { compact: true, retention: { maxMessages: 7 } }));
  await ok(http.post('/v1/topics/raw/messages', '{"id": 9007199254740993,\n "p": 1.10} ', jsonType));
  await publish(http, [
    ...rounds(5),
    { topic: 'old.a', data: 'from 2020', timestamp: '2020-01-01T00:00:00Z' },
    { topic: 'raw', dataBase64: '/wAB', key: 'k', id: 'i', publisher: 'ana', headers: { Type: 'x' } },
    { topic: 'raw', data: 'é\u2028😀', contentType: 'text/markdown', id: 'i', publisher: 'ana', dedupe: false },
    ...[0, 1, 2, 3, 4, 5].map((data) => ({ topic: 'gaps', data })),
    ...[0, 1].map((data) => ({ topic: 'emptied', data })),
    { topic: 'sealed', data: 'never', id: 'late', delay: '2d' },
    { topic: 'sealed', data: 0 },
    { topic: 'sealed', data: 1, final: true },
    ...[0, 1].map((data) => ({ topic: 'chat', data })),
    { topic: 'reminders', data: 'soon', id: 'r', publisher: 'ana', delay: '1d' },
  ]);
  await publish(http, [{ topic: 'chat', data: 'edited', replaces: 0 }]);
  await publish(http, [{ topic: 'chat', data: '', replaces: 2 }]);
  for (const path of ['gaps/messages?before=2', 'gaps/messages/3', 'gaps/messages/5', 'emptied/messages?before=2']) {
    await ok(http.delete(`/v1/topics/${path}`));
  }
  await ok(http.delete('/v1/topics/sealed/messages/1'));
  await ok(http.put('/v1/subjects/ana/topics/chat', {}));
  await ok(http.put('/v1/subjects/ana/topics/chat/read', { offset: 1 }));
  await ok(http.put('/v1/subjects/bo/topics/chat', { publish: false, history: false }));

  const [fresh, done, busy, late] = GROUPS.map((name) => groupAt(http, name));
  await fresh.put({});
  await done.put({ filter: 'data > 30' });
  await done.drain();
  await busy.put({ deadLetter: 'failed', backoff: ['1h'], maxInFlightPerTopic: 3 });
  const jobs = await busy.pull({ limit: 1000 });
  const job = (n: number, offset: number) =>
    jobs.find((each) => each.topic === `orders.${n}` && each.offset === offset);
  await busy.nack(job(0, 0), { terminal: true, reason: 'poison' });
  await busy.nack(job(1, 0), { reason: 'the printer is off' });
  await busy.ack([job(2, 1), job(3, 0), job(3, 1), job(3, 2)]);
  await busy.release(jobs);
  await late.put({ from: 'latest' });
  await publish(http, rounds(2, 100));
  await late.ack(await late.pull({ limit: 5 }));
}

const jsonType = { headers: { 'content-type': 'application/json' } };
export const GROUPS = ['fresh', 'done', 'busy', 'late'];

/** Everything but what names a place in one store, and the sizes, which count an imported message's time. */
export async function viewOf(http: Http) {
  const list = async (path: string, field: string) => (await listAll(http, `/v1/${path}`, field)).items;
  const view = {
    messages: await readAll(http),
    topics: await list('topics', 'topics'),
    policies: await list('policies', 'policies'),
    groups: await Promise.all(GROUPS.map((name) => groupAt(http, name).info())),
    stuck: await groupAt(http, 'busy').stuck(),
    members: await list('topics/chat/members', 'members'),
    inboxes: [await list('subjects/ana/topics', 'topics'), await list('subjects/bo/topics', 'topics')],
    scheduled: [
      await list('topics/reminders/scheduled', 'scheduled'),
      await list('topics/sealed/scheduled', 'scheduled'),
    ],
  };
  const local = /^(generation|topicmux-origin-generation|partition|cursor|bytes|scheduledAt)$/;
  return JSON.parse(JSON.stringify(view, (name, value) => (local.test(name) ? undefined : value)));
}

/** Drains every group, and gives each one's jobs in the order of topic and offset. */
export async function jobsLeft(http: Http) {
  const left = {};
  for (const name of GROUPS) {
    const jobs = await groupAt(http, name).drain();
    left[name] = jobs.map(({ topic, offset, attempt }) => `${topic} ${offset} #${attempt}`).sort();
  }
  return left;
}

export async function exactExport(http: Http, query = ''): Promise<string> {
  return ok(http.get(`/v1/export?exact=true${query}`));
}

/** Imports the export's first lines, as an attempt that was cut short would have. */
export function importFirst(http: Http, text: string, lines: number) {
  return ok(http.post('/v1/import?more=true', text.split('\n').slice(0, lines).join('\n')));
}
