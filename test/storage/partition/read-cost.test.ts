/** A read costs about what it returns, counted in bytes of the fake disk. */
import { expect, test } from 'vitest';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const KIB = 1024;

async function bytesRead(rig: Rig, work: () => Promise<unknown>) {
  const before = rig.disk.counters.bytesRead;
  await work();
  return rig.disk.counters.bytesRead - before;
}

async function readMany(rig: Rig, topics: string[], maxBytes = 2 ** 20) {
  const found: string[] = [];
  for (let after = 0, atEnd = false; !atEnd; ) {
    const slice = await rig.partition.readMany({ tenant: TENANT, limit: 100, maxBytes, topics, after });
    found.push(...slice.messages.map(({ payload }) => payload.toString('utf8', 0, 8).trim()));
    ({ position: after, atEnd } = slice);
  }
  return found;
}

const numbers = (count: number) => Array.from({ length: count }, (_, index) => String(index));

test.each([
  [16 * KIB, TENANT + 1],
  [300 * KIB, TENANT + 1],
  [300 * KIB, TENANT],
])('tiny messages are read without their neighbours of %d bytes, of tenant %d', async (bytes, tenant) => {
  const rig = await Rig.open({ segmentBytes: 2 ** 22 });
  const texts = numbers(Math.ceil((6 * 2 ** 20) / bytes));
  for (const text of texts) {
    await rig.partition.publish({ tenant, drafts: [draftOf('files.a', '.'.repeat(bytes))], atomic: false });
    await rig.publish(`chat.${Number(text) % 2}`, text);
  }
  for (const topics of [['chat.*'], ['chat.0', 'chat.1']]) {
    const cost = await bytesRead(rig, async () => expect(await readMany(rig, topics)).toEqual(texts));
    expect(cost).toBeLessThan(1024 * KIB);
  }
});

test('a replay reads each large payload once: by pattern, by names and by topic', async () => {
  const rig = await Rig.open({ segmentBytes: 2 ** 22 });
  const texts = numbers(16);
  const bytes = 600 * KIB;
  for (const text of texts) await rig.publish('files.a', text.padEnd(bytes));
  const byTopic = async () => {
    const found: string[] = [];
    while (found.length < texts.length) {
      const request = { tenant: TENANT, limit: 100, maxBytes: 2 ** 20, topic: 'files.a' };
      const { messages } = await rig.partition.readTopic({ ...request, start: { offset: found.length } });
      found.push(...messages.map(({ payload }) => payload.toString().trim()));
    }
    return found;
  };
  for (const read of [() => readMany(rig, ['files.*']), () => readMany(rig, ['files.a', 'files.b']), byTopic]) {
    const cost = await bytesRead(rig, async () => expect(await read()).toEqual(texts));
    expect(cost / (texts.length * bytes)).toBeLessThan(1.2);
  }
});
