/** Random changes of memberships, against a model of who may do what. A failure prints its seed. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { connect } from '../../../../sdk/index.js';
import { covers } from '../../../../sdk/protocol/names.js';
import { startTestGateway, type TestGateway } from '../../../support/gateway.js';
import { addMember, memberToken } from '../../../support/members.js';
import { makeKey, makeTenant, ok, outcome, publish, topicNames } from '../../../support/requests.js';

const TOPICS = ['a.1', 'a.2', 'b.1', 'b.2'];
const topic = fc.constantFrom(...TOPICS);
const subject = fc.constantFrom('ana', 'ana', 'bob');
const patterns = fc.subarray(['a.*', 'b.*', 'a.1', 'b.2']);
const change = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({ kind: fc.constant('add'), subject, topic, publish: fc.boolean(), history: fc.boolean() }),
  },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('remove'), subject, topic }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('delete'), topic }) },
);
const history = fc.record({
  keyGrants: fc.option(fc.record({ subscribe: patterns, publish: patterns }), { nil: undefined, freq: 2 }),
  asked: fc.record({ subscribe: fc.subarray(['a.1', 'b.*']), publish: fc.subarray(['a.2']) }),
  changes: fc.array(change, { minLength: 4, maxLength: 10 }),
});

const within = (list: string[], name: string) => list.some((pattern) => covers(pattern, name));

async function check(gateway: TestGateway, tenant: string, { keyGrants, asked, changes }) {
  const backend = (await makeTenant(gateway.http, tenant)).http;
  const key = await makeKey(
    gateway.http,
    tenant,
    keyGrants && { ...keyGrants, subscribe: [...keyGrants.subscribe, 'end'] },
  );
  const keyAllows = (action: string, name: string) => !keyGrants || within(keyGrants[action], name);
  const grants = {
    subscribe: asked.subscribe.filter((name) => keyAllows('subscribe', name)),
    publish: asked.publish.filter((name) => keyAllows('publish', name)),
  };
  const token = await memberToken(key.http, 'ana', grants);
  const ana = gateway.http.as(token);
  await addMember(backend, 'ana', 'end');

  /** Each topic's messages, and ana's membership of it. */
  const logs = new Map(TOPICS.map((name) => [name, [] as string[]]));
  const memberships = new Map<string, { publish: boolean; from: number | undefined }>();
  const asMember = (name: string) =>
    memberships.has(name) && keyAllows('subscribe', name)
      ? logs.get(name).slice(memberships.get(name).from)
      : undefined;
  const readable = (name: string) => (within(grants.subscribe, name) ? logs.get(name) : asMember(name));
  const mayPublish = (name: string) =>
    within(grants.publish, name) || (memberships.get(name)?.publish === true && keyAllows('publish', name));

  const client = await connect({ url: gateway.url, token });
  try {
    const mine = client.subscribe('$mine');
    await mine.ready;
    const live = [];
    void (async () => {
      for await (const message of mine) live.push(message.json());
    })();
    const due = [];
    const everReadable = new Set<string>();

    for (const [step, { kind, subject, topic, ...terms }] of changes.entries()) {
      if (kind === 'add') await addMember(backend, subject, topic, terms);
      else
        await backend.delete(
          kind === 'remove' ? `/v1/subjects/${subject}/topics/${topic}` : `/v1/topics/${topic}?guard=0s`,
        );
      if (kind === 'delete') logs.set(topic, []);
      if (kind === 'delete' || (kind === 'remove' && subject === 'ana')) memberships.delete(topic);
      else if (subject === 'ana') {
        const from = terms.history ? undefined : (memberships.get(topic)?.from ?? logs.get(topic).length);
        memberships.set(topic, { publish: terms.publish, from });
      }

      const drafts = (by: string) => TOPICS.map((name) => ({ topic: name, data: `${by} ${step} ${name}` }));
      const { results } = (await ana.post('/v1/messages', drafts('ana'))).body;
      expect(results.map(({ error }) => error?.code)).toEqual(
        TOPICS.map((name) => (mayPublish(name) ? undefined : 'forbidden')),
      );
      await publish(backend, drafts('backend'));
      for (const { topic: name, data } of [
        ...drafts('ana').filter((each) => mayPublish(each.topic)),
        ...drafts('backend'),
      ]) {
        logs.get(name).push(data);
        if (asMember(name)) due.push(data);
      }

      const pages = TOPICS.map(async (name) => {
        const { body } = await ana.get(`/v1/topics/${name}/messages`);
        expect(body.messages?.map(({ data }) => data) ?? body.error.code).toEqual(readable(name) ?? 'forbidden');
      });
      await Promise.all(pages);
      expect(await outcome(ana.get(`/v1/topics/${topic}`))).toBe(readable(topic) ? '200' : '403 forbidden');
      expect(await topicNames(ana)).toEqual([...TOPICS.filter(readable), 'end']);
      const allowed = TOPICS.flatMap((name) => asMember(name) ?? []);
      const { messages } = await ok(ana.get('/v1/messages?topics=$mine'));
      expect(messages.map(({ data }) => data).sort()).toEqual(allowed.sort());
      for (const data of allowed) everReadable.add(data);
      await expect.poll(() => due.filter((data) => !live.includes(data)), { interval: 2 }).toEqual([]);
    }

    await publish(backend, [{ topic: 'end', data: 'end' }]);
    await expect.poll(() => live.includes('end'), { interval: 2 }).toBe(true);
    expect(live.filter((data) => !everReadable.has(data))).toEqual(['end']);
    expect(new Set(live).size).toBe(live.length);
  } finally {
    await client.close({ timeoutMs: 0 });
  }
}

test("no sequence of changes lets a token read or publish outside its memberships and grants, or its key's", async () => {
  const gateway = await startTestGateway({ partitions: 2 });
  let tenants = 0;
  const numRuns = Number(process.env.MEMBER_HISTORIES ?? 15);
  await fc.assert(
    fc.asyncProperty(history, (each) => check(gateway, `tenant-${tenants++}`, each)),
    { numRuns },
  );
});
