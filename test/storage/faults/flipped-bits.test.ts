import { describe, expect, test } from 'vitest';
import { RecordType } from '../../../storage/log/record.js';
import {
  copyOf,
  flip,
  messageIn,
  PARTS,
  payloadOf,
  payloadsOf,
  publish,
  ROUNDS,
  readAll,
  readTopic,
  recordsIn,
  removeDerivedFiles,
  SMALL,
  seededStore,
  segmentsIn,
  TOPICS,
} from '../../support/damage.js';
import { startTestGateway } from '../../support/gateway.js';
import { spawnGateway } from '../../support/process.js';

async function expectIntact(http, topics, label) {
  for (const topic of topics) {
    const { texts, error } = await readTopic(http, topic);
    expect({ texts, error }, label).toEqual({ texts: payloadsOf(topic), error: undefined });
  }
  expect((await http.get('/v1/topics/doomed')).status, label).toBe(404);
}

/** Reads that touch the message fail, and no others. */
async function expectOnlyLost(http, offset, file, label) {
  const touching = ['/v1/topics/beta/messages?limit=100', '/v1/messages?topics=*', '/v1/messages?topics=beta,gamma'];
  for (const path of touching) {
    const { messages, error } = await readAll(http, path);
    expect(error, `${label} ${path}`).toMatchObject({ code: 'data_corrupt', message: expect.stringContaining(file) });
    const seen = messages.filter(({ topic }) => topic === 'beta').map(({ data }) => data);
    expect(seen, label).toEqual(payloadsOf('beta').slice(0, Math.min(seen.length, offset)));
  }
  const page = async (query) =>
    (await http.get(`/v1/topics/beta/messages?${query}`)).body.messages?.map(({ data }) => data);
  expect(await page(`limit=${offset}`), label).toEqual(payloadsOf('beta').slice(0, offset));
  expect(await page(`from=${offset + 1}`), label).toEqual(payloadsOf('beta').slice(offset + 1));
  await expectIntact(http, ['alpha', 'gamma'], label);
  const others = await readAll(http, '/v1/messages?topics=alpha,gamma');
  expect([others.messages.length, others.error], label).toEqual([2 * ROUNDS, undefined]);
  expect((await publish(http, 'beta', 'next')).offset, label).toBe(ROUNDS);
}

describe.each([
  ['with the checkpoint', () => {}],
  ['without the checkpoint', removeDerivedFiles],
])('%s', (_, prepare) => {
  async function openFlipped(seed, file, position, bit) {
    const data = copyOf(seed);
    flip(data, file, position, bit);
    prepare(data);
    return startTestGateway({ ...SMALL, data });
  }

  test.each([4, ROUNDS - 1])(
    'a flipped bit in any part of message %i fails only the reads that touch it',
    async (offset) => {
      const seed = await seededStore();
      const { file, start } = messageIn(seed, 'beta', offset);
      for (const [part, at] of Object.entries(PARTS)) {
        const gateway = await openFlipped(seed, file, start + at, at % 7);
        await expectOnlyLost(gateway.http, offset, file, part);
        await gateway.close();
      }
    },
  );

  test('a flipped bit in a tombstone, a mark or a segment header loses nothing and brings nothing back', async () => {
    const seed = await seededStore();
    const records = recordsIn(seed);
    const tombstones = records.filter(({ type }) => type === RecordType.Drop);
    const marks = records.filter(({ type }) => type === RecordType.Mark);
    expect(tombstones).toHaveLength(2);
    const places = [...tombstones, marks[0], marks.at(-1)].flatMap(({ file, start }) =>
      [PARTS.Length, PARTS.TopicId].map((at) => [file, start + at]),
    );
    const [first] = segmentsIn(seed);
    for (const [file, position] of [...places, [first, 8], [first, 40], [first, 88]]) {
      const label = `${file} at ${position}`;
      const gateway = await openFlipped(seed, file, position, 1);
      await expectIntact(gateway.http, TOPICS, label);
      const all = await readAll(gateway.http, '/v1/messages?topics=*');
      expect([all.messages.length, all.error], label).toEqual([3 * ROUNDS, undefined]);
      await gateway.close();
    }
  });

  test('a flipped bit in a revocation does not bring the key back', async () => {
    const gateway = await startTestGateway(SMALL);
    const { id, key } = (await gateway.http.post('/v1/tenants/default/keys', {})).body;
    await gateway.http.delete(`/v1/tenants/default/keys/${id}`);
    await gateway.close();
    const revocations = recordsIn(gateway.data, 'control').filter(({ type }) => type === RecordType.Delete);
    expect(revocations).toHaveLength(2);
    for (const { file, start, length } of revocations) {
      const { http } = await openFlipped(gateway.data, file, start + length - 1, 0);
      expect((await http.as(key).get('/v1/topics')).status).toBe(401);
    }
  });
});

test('the built gateway reports a bit that flips while it serves, and goes on', async () => {
  const data = await seededStore();
  const { http } = await spawnGateway({ ...SMALL, data });
  expect((await readTopic(http, 'beta')).texts).toContain(payloadOf('beta', 4));
  const { file, start } = messageIn(data, 'beta', 4);
  flip(data, file, start + PARTS.Payload);
  await expectOnlyLost(http, 4, file, 'live');
});
