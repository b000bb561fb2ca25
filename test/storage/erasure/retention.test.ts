/** Retention while publishing goes on. The clock moves only when told to, so no background expiry helps. */
import { describe, expect, test } from 'vitest';
import { nextTurn } from '../../../storage/api/clock.js';
import type { Draft, DraftOptions, StoredMessage } from '../../../storage/api/message.js';
import { type DeletionTarget, Outcome } from '../../../storage/api/partition.js';
import type { TopicSettings } from '../../../storage/api/rules.js';
import type { StoreSettings } from '../../../storage/api/settings.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const PAYLOAD_BYTES = 256;
const BATCH = 50;

const textOf = (round: number) => `<round ${round}>`.padEnd(PAYLOAD_BYTES, '.');

async function openUnder(policy: TopicSettings, settings: Partial<StoreSettings>, maxStoredBytes?: number) {
  const rig = new Rig(settings);
  rig.rules = { reserved: {}, tenant: () => ({ maxTopics: undefined, maxStoredBytes, policy: () => policy }) };
  await rig.open();
  return rig;
}

/** Publishes one message to each topic, and gives background work its turns after each batch. */
async function publishRound(rig: Rig, topics: number, round: number, afterBatch = () => {}) {
  for (let first = 0; first < topics; first += BATCH) {
    const drafts = Array.from({ length: BATCH }, (_, index) => draftOf(`t.${first + index}`, textOf(round)));
    const { outcomes } = await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
    expect(new Set(outcomes)).toEqual(new Set([Outcome.Stored]));
    for (let turn = 0; turn < 20; turn++) await nextTurn();
    afterBatch();
  }
}

test.each<[TopicSettings, number[]]>([
  [{ maxMessages: 1 }, [5]],
  [{ maxMessages: 2 }, [4, 5]],
  [{ maxBytes: 2 * PAYLOAD_BYTES }, [4, 5]],
  [{ maxAgeMs: 1500 }, [4, 5]],
])('under %o, publishes free their own quota, and what they expire is erased for good', async (policy, kept) => {
  const topics = 100;
  const rig = await openUnder(policy, { segmentBytes: 2 ** 16 }, (kept.length + 1) * topics * PAYLOAD_BYTES);
  for (let round = 0; round <= 5; round++) {
    rig.clock.step(1000);
    await publishRound(rig, topics, round);
  }
  rig.rules = { reserved: {}, tenant: () => ({ maxTopics: undefined, maxStoredBytes: undefined, policy: undefined }) };
  await rig.restart({ checkpoint: 'discard' });
  expect(await rig.read('t.7')).toEqual(kept.map(textOf));
  await rig.erase();
  for (let round = 0; round < kept[0]; round++) expect(rig.disk.filesContaining(`<round ${round}>`)).toEqual([]);
});

test.each<[string, (rig: Rig) => DeletionTarget]>([
  ['a change of policy', () => ({ kind: 'review', pattern: 't.*' })],
  ['a deletion of other topics', () => ({ kind: 'pattern', pattern: 'other.*' })],
  ['a deletion by key elsewhere', (rig) => ({ kind: 'key', topics: ['u'], hash: rig.store.keyedHash(TENANT, 'k') })],
])('publishes free their own quota while %s awaits its sweep', async (_, target) => {
  const rig = await openUnder({ maxMessages: 1 }, {}, 2 * BATCH * PAYLOAD_BYTES);
  await rig.delete(target(rig));
  for (let round = 0; round < 4; round++) await publishRound(rig, BATCH, round);
  expect(await rig.read('t.7')).toEqual([textOf(3)]);
});

test('publishes free their own quota in a batch that corrects another topic', async () => {
  const rig = await openUnder({ maxMessages: 1 }, {}, 4 * PAYLOAD_BYTES);
  await rig.publish('u', 'first');
  for (let round = 0; round < 6; round++) {
    const drafts = [draftOf('t', textOf(round)), draftOf('u', 'edited', { replaces: round })];
    const { outcomes } = await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
    expect([...outcomes]).toEqual([Outcome.Stored, Outcome.Stored]);
  }
  expect([await rig.read('t'), await rig.read('u')]).toEqual([[textOf(5)], ['edited']]);
});

test('messages with their own times free their own quota', async () => {
  const rig = await openUnder({ maxMessages: 1 }, {}, 2 * PAYLOAD_BYTES);
  for (let round = 0; round < 6; round++) {
    const drafts = [draftOf('t', textOf(round), { timestamp: rig.clock.now() - 10 + round })];
    const { outcomes } = await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
    expect([...outcomes]).toEqual([Outcome.Stored]);
  }
  await rig.restart({ checkpoint: 'discard' });
  expect(await rig.read('t')).toEqual([textOf(5)]);
});

test('a large message frees the quota of all the small ones that it pushes out', async () => {
  const rig = await openUnder({ maxBytes: 1000 }, {}, 2000);
  await rig.publish('t', ...Array(1000).fill('.'));
  for (const letter of 'abc') {
    expect([...(await rig.publish('t', letter.repeat(1000))).outcomes]).toEqual([Outcome.Stored]);
  }
  expect(await rig.read('t')).toEqual(['c'.repeat(1000)]);
});

test('each message of a batch has the room that those before it have freed, and no more', async () => {
  const rig = await openUnder({ maxMessages: 1 }, {}, 2 * PAYLOAD_BYTES);
  const drafts = ['t', 't', 't', 't', 'u', 'v'].map((topic, round) => draftOf(topic, textOf(round)));
  const { outcomes } = await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  expect([...outcomes]).toEqual([...Array(5).fill(Outcome.Stored), Outcome.BytesQuota]);
});

test('topics that keep one message each take at most three times its payload, on average', async () => {
  // These are the defaults' proportions for a million topics.
  const topics = 8000;
  const rig = await openUnder(
    { maxMessages: 1 },
    { segmentBytes: 2 ** 21, checkpointRecords: 4200, cacheBytes: 2 ** 22 },
  );
  const sizes: number[] = [];
  for (let round = 0; round < 2; round++) await publishRound(rig, topics, round);
  const reserveBytes = rig.disk.node('/data/reserve').visible.size;
  for (let round = 2; round < 6; round++) {
    await publishRound(rig, topics, round, () => sizes.push(rig.disk.usedBytes - reserveBytes));
  }
  const meanBytes = sizes.reduce((sum, bytes) => sum + bytes) / sizes.length;
  expect(meanBytes).toBeLessThan(3 * topics * PAYLOAD_BYTES);
});

/** Reads while the publish of `text` is staged, and its sync has not ended. */
async function duringPublish<T>(rig: Rig, text: string, read: () => Promise<T>, options?: DraftOptions) {
  const reading = read();
  const publishing = rig.partition.publish({ tenant: TENANT, drafts: [draftOf('t', text, options)], atomic: false });
  return (await Promise.all([reading, publishing]))[0];
}

test.each([
  { maxMessages: 1, kept: ['c'] },
  { maxMessages: 2, kept: ['b', 'c'] },
])(
  'a read that meets a publish finds all $maxMessages messages that the topic keeps',
  async ({ maxMessages, kept }) => {
    const rig = await openUnder({ maxMessages }, {});
    await rig.publish('t', 'a', 'b');
    expect(await duringPublish(rig, 'c', () => rig.read('t'))).toEqual(kept);

    const newest = { tenant: TENANT, topic: 't', start: { before: Infinity }, limit: 1, maxBytes: 1000 };
    const { messages, sequence } = await duringPublish(rig, 'd', () => rig.partition.readTopic(newest));
    expect(messages.map((each) => [each.payload.toString(), each.sequence])).toEqual([['d', sequence]]);

    const state = await duringPublish(rig, 'e', () => rig.partition.describe(TENANT, 't'));
    expect(state).toMatchObject({ messages: maxMessages, firstOffset: 5 - maxMessages, nextOffset: 5 });
  },
);

test('a read of a trimmed topic that meets a correction finds one version of the message', async () => {
  const rig = await openUnder({ maxMessages: 2 }, {});
  await rig.publish('t', 'a', 'b', 'c');
  expect(await duringPublish(rig, 'B', () => rig.read('t'), { replaces: 1 })).toEqual(['c', 'B']);
});

test('a read never returns a staged message whose publish then fails', async () => {
  const rig = await openUnder({ maxMessages: 1 }, {});
  await rig.publish('t', 'a', 'b');
  const reading = rig.read('t');
  const publishing = rig.publish('t', 'c');
  rig.disk.crash();
  const outcomes = await Promise.allSettled([reading, publishing]);
  expect(outcomes.map(({ status }) => status)).toEqual(['rejected', 'rejected']);
});

/** Topic `t` has had `a`, `b` and `c`, and `ana` is its member. `whileStaged` holds up the sync of one more publish. */
async function openWithSlowSync(policy: TopicSettings) {
  const rig = new Rig();
  rig.rules = {
    reserved: {},
    tenant: () => ({ maxTopics: undefined, maxStoredBytes: undefined, policy: () => policy }),
  };
  let held: Promise<void> | undefined;
  const open = rig.disk.open.bind(rig.disk);
  rig.disk.open = (path, mode) => {
    const file = open(path, mode);
    const { sync } = file;
    return Object.assign(file, { sync: () => Promise.resolve(held).then(() => sync()) });
  };
  await rig.open();
  await rig.partition.changeMembers(TENANT, [{ subject: 'ana', topic: 't', terms: { publish: true, history: true } }]);
  await rig.publish('t', 'a', 'b', 'c');
  const turns = async (count: number) => {
    for (let turn = 0; turn < count; turn++) await nextTurn();
  };
  async function whileStaged<T>(batch: Draft[] | ((nowMs: number) => Draft[]), read: () => Promise<T>) {
    const drafts = Array.isArray(batch) ? batch : batch(Math.floor(rig.clock.now()));
    held = turns(100);
    const publishing = rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
    await turns(10);
    return (await Promise.all([read(), publishing]))[0];
  }
  return { rig, whileStaged };
}

const textsOf = ({ messages }: { messages: StoredMessage[] }) => messages.map(({ payload }) => payload.toString());
const EVERYTHING = { tenant: TENANT, after: 0, limit: 10, maxBytes: 10_000 };

/** A message with its own time does not raise the floor by its record. The first reader then does. */
const BATCHES = {
  plain: () => [draftOf('t', 'd'), draftOf('t', 'e')],
  'with its own times': (timestamp: number) => [draftOf('t', 'd', { timestamp }), draftOf('t', 'e', { timestamp })],
  'with a time and then none': (timestamp: number) => [draftOf('t', 'd', { timestamp }), draftOf('t', 'e')],
  'with a correction elsewhere': () => [draftOf('t', 'd'), draftOf('t', 'e'), draftOf('u', 'x', { replaces: 0 })],
};

describe.each(
  Object.keys(BATCHES).flatMap((kind) => [
    { kind, maxMessages: 1, kept: ['c'], next: ['e'] },
    { kind, maxMessages: 2, kept: ['b', 'c'], next: ['d', 'e'] },
  ]),
)('while a publish $kind pushes out all $maxMessages messages of a topic', ({ kind, maxMessages, kept, next }) => {
  const drafts = BATCHES[kind];

  test('an inbox has them', async () => {
    const { rig, whileStaged } = await openWithSlowSync({ maxMessages });
    const [entry] = await whileStaged(drafts, () => rig.partition.readInbox(TENANT, 'ana', ['t'], 1000));
    expect([entry?.lastMessage?.payload.toString(), entry?.unread]).toEqual(['c', maxMessages]);
  });

  test.each([
    { topic: '*', count: 5 },
    { topic: 't', count: 5 },
    { topic: '*', count: undefined },
  ])('a read of $topic with lastPerTopic $count has them until the publish is durable', async ({ topic, count }) => {
    const { rig, whileStaged } = await openWithSlowSync({ maxMessages });
    const read = async () => {
      const newest = count ? { count, through: await rig.partition.position() } : undefined;
      return textsOf(await rig.partition.readMany({ ...EVERYTHING, topics: [topic], newest }));
    };
    expect(await whileStaged(drafts, read)).toEqual(kept);
    expect(await read()).toEqual(next);
  });

  test('a group gets them', async () => {
    const { rig, whileStaged } = await openWithSlowSync({ maxMessages });
    const spec = {
      ...{ tenant: TENANT, id: 1, epoch: 1, revision: 1, start: [0], topics: ['*'] },
      ...{ ackWaitMs: 1000, maxInFlightPerTopic: 10, maxDeliveries: 1, backoffMs: [] },
    };
    const pulled = await whileStaged(drafts, () => rig.partition.pullGroup(spec, { limit: 10, maxBytes: 10_000 }));
    expect(textsOf(pulled).slice(0, maxMessages)).toEqual(kept);
  });

  test("a Kafka group's commit comes with a range of that many", async () => {
    const { rig, whileStaged } = await openWithSlowSync({ maxMessages });
    const [found] = await whileStaged(drafts, () => rig.partition.findCommits(TENANT, 1, [{ topic: 't' }]));
    expect(found).toMatchObject({ firstOffset: 5 - maxMessages, nextOffset: 5 });
  });
});

test('a message that grows too old while it is being pushed out is not shown', async () => {
  const { rig, whileStaged } = await openWithSlowSync({ maxMessages: 1, maxAgeMs: 1000 });
  const read = async () => textsOf(await rig.partition.readMany({ ...EVERYTHING, topics: ['*'] }));
  rig.clock.step(500);
  const reads = await whileStaged([draftOf('t', 'd')], async () => {
    const early = read();
    for (let turn = 0; turn < 20; turn++) await nextTurn();
    rig.clock.step(600);
    return Promise.all([early, read()]);
  });
  expect(reads).toEqual([['c'], []]);
});

test('a message with a time of its own expires by the clock, even while the log is stamped ahead', async () => {
  const rig = await openUnder({ maxAgeMs: 10_000 }, {});
  await rig.publish('ahead', 'a');
  rig.clock.step(-60_000);
  const drafts = [
    draftOf('old', 'b', { timestamp: rig.clock.now() - 10_000 }),
    draftOf('young', 'c', { timestamp: rig.clock.now() - 9000 }),
  ];
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  expect([await rig.read('old'), await rig.read('young')]).toEqual([[], ['c']]);
  rig.clock.step(1000);
  expect([await rig.read('ahead'), await rig.read('young')]).toEqual([['a'], []]);
});

test('a message is shown while it is pushed out, although an earlier one of its topic has grown too old', async () => {
  const { rig, whileStaged } = await openWithSlowSync({ maxMessages: 1, maxAgeMs: 1000 });
  rig.clock.step(600);
  await rig.publish('t', 'd');
  rig.clock.step(600);
  const read = async () => textsOf(await rig.partition.readMany({ ...EVERYTHING, topics: ['*'] }));
  expect(await whileStaged([draftOf('t', 'e')], read)).toEqual(['d']);
});

test('a large message that pushes out hundreds leaves them all readable until it is durable', async () => {
  const { rig, whileStaged } = await openWithSlowSync({ maxBytes: 300 });
  await rig.publish('t', ...Array(297).fill('.'));
  const read = async () =>
    textsOf(await rig.partition.readMany({ ...EVERYTHING, limit: 1000, maxBytes: 1e6, topics: ['*'] }));
  expect(await whileStaged([draftOf('t', 'x'.repeat(300))], read)).toHaveLength(300);
  expect(await read()).toHaveLength(1);
});

test('while a deletion awaits its sweep, a publish neither empties its topic nor brings back what is deleted', async () => {
  const { rig, whileStaged } = await openWithSlowSync({ maxMessages: 2 });
  const drafts = [draftOf('t', 'deleted', { key: 'k' }), draftOf('t', 'kept')];
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  await rig.delete({ kind: 'key', topics: ['t'], hash: rig.store.keyedHash(TENANT, 'k') });
  const read = async () => textsOf(await rig.partition.readMany({ ...EVERYTHING, topics: ['*'] }));
  expect(await whileStaged([draftOf('t', 'd'), draftOf('t', 'e')], read)).toEqual(['kept']);
  expect(await read()).toEqual(['d', 'e']);
});

test('a retry is told of a deletion that came before its first try was durable', async () => {
  const { rig, whileStaged } = await openWithSlowSync({});
  const drafts = () => [draftOf('t', 'd', { key: 'k', id: 'once' })];
  const [, { outcomes }] = await whileStaged(drafts, async () => {
    const deleting = rig.delete({ kind: 'key', topics: ['t'], hash: rig.store.keyedHash(TENANT, 'k') });
    for (let turn = 0; turn < 10; turn++) await nextTurn();
    return Promise.all([deleting, rig.partition.publish({ tenant: TENANT, drafts: drafts(), atomic: false })]);
  });
  expect([...outcomes]).toEqual([Outcome.IdDeleted]);
});

test.each(['t', 'new'])(
  'a start at a time lies after a staged message of %s that is stamped before it',
  async (topic) => {
    const { rig, whileStaged } = await openWithSlowSync({});
    const [position, slice] = await whileStaged([draftOf(topic, 'd')], () => {
      rig.clock.step(10);
      const timeMs = rig.clock.now();
      const request = { tenant: TENANT, topic, start: { timeMs }, limit: 10, maxBytes: 1000 };
      return Promise.all([rig.partition.position(timeMs), rig.partition.readTopic(request)]);
    });
    expect(position).toBe(await rig.partition.position());
    expect([slice.startOffset, textsOf(slice)]).toEqual([topic === 't' ? 4 : 1, []]);
  },
);

test('an inbox that meets the correction of its last message has one version of it', async () => {
  const { rig, whileStaged } = await openWithSlowSync({});
  const correction = draftOf('t', 'C', { replaces: 2 });
  const [entry] = await whileStaged([correction], () => rig.partition.readInbox(TENANT, 'ana', ['t'], 1000));
  expect([entry?.lastMessage?.payload.toString(), entry?.unread]).toEqual(['c', 3]);
});

test('an urgent erasure does not wait while a pass that only frees space keeps to its rate', async () => {
  const rig = await openUnder(
    { maxMessages: 1 },
    { segmentBytes: 2 ** 14, checkpointRecords: 64, compactionBytesPerSecond: 1024 },
  );
  for (let round = 0; round < 4; round++) await publishRound(rig, BATCH, round);
  for (let turn = 0; turn < 2000; turn++) await nextTurn();
  expect((await rig.partition.stats()).progress).toBeDefined();
  await rig.erase();
  expect(rig.disk.filesContaining('<round 2>')).toEqual([]);
});
