/** What only a partition's own interface can show: the steps of a move, and what progress costs in the log. */
import { closeSync, openSync, readFileSync, writeSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { resolveConfig } from '../../../gateway/server/config/config.js';
import { Draft, Format } from '../../../storage/api/message.js';
import { topicHash } from '../../../storage/api/topic-hash.js';
import { LocalStore } from '../../../storage/store/local-store.js';
import { JumpingClock } from '../../support/clock.js';
import { filesContaining, removeCheckpoints, temporaryFolder } from '../../support/files.js';
import { names } from '../../support/groups.js';
import { DAY } from '../../support/requests.js';

const tenant = 1;
const spec = {
  ...{ tenant, id: 1, epoch: 1, revision: 1, start: [0, 0], topics: ['*'], deadLetter: 'dead.letters' },
  ...{ ackWaitMs: DAY, maxInFlightPerTopic: 1, maxDeliveries: 1, backoffMs: [] },
};
const rules = { tenant: () => ({ maxTopics: undefined, maxStoredBytes: undefined, policy: undefined }), reserved: {} };

/** Messages go to the first partition, and dead letters to the second, whatever their names. */
async function open(folder = temporaryFolder(), clock = new JumpingClock(), partitions = 2) {
  const settings = resolveConfig({ data: folder, partitions }).store;
  const store = await LocalStore.open({ folder, settings, clock, rules: () => rules, jobs: 'inline' });
  onTestFinished(() => store.close());
  const [source, target] = store.partitions;
  const pull = (limit = 10_000) => source.pullGroup(spec, { limit, maxBytes: 2 ** 30 });
  const settle = ({ lease, messages }, kind) =>
    source.settleGroup(spec, { verdict: { kind }, leases: messages.map(() => lease), slots: [...messages.keys()] });
  const publish = (topics: string[]) => {
    const drafts = topics.map((topic) => {
      const draft = Draft.of(topic, Buffer.from('x'), Format.Text);
      return Object.assign(draft, { hash: topicHash(tenant, draft.topicBytes, 0, draft.topicEnd) });
    });
    return source.publish({ tenant, drafts, atomic: false });
  };
  const storeLetters = ({ failures, applied }) => {
    const copies = failures.map(({ number }) => ({
      number,
      payload: Buffer.from('x'),
      format: Format.Text,
      fields: {},
    }));
    return target.storeLetters(spec, { tenant, topic: spec.deadLetter, source: 0, applied, copies });
  };
  const stored = async () => (await target.describe(tenant, spec.deadLetter))?.messages ?? 0;
  return { folder, clock, store, source, target, pull, settle, publish, storeLetters, stored };
}

test('a copy that was stored just before a stop is not stored again, however much later', async () => {
  const before = await open();
  await before.publish(['a']);
  await before.settle(await before.pull(), 'nack');
  await before.storeLetters(await before.source.takeLetters(spec, 0));
  await before.store.close();
  removeCheckpoints(before.folder);
  before.clock.jump(30 * DAY);

  const after = await open(before.folder, before.clock);
  await after.publish(['b']);
  await after.settle(await after.pull(), 'nack');
  const letters = await after.source.takeLetters(spec, 0);
  expect(letters.messages.map(({ topic }) => topic)).toEqual(['a', 'b']);
  expect(await after.storeLetters(letters)).toBe(true);
  expect(await after.stored()).toBe(2);
  expect((await after.source.takeLetters(spec, letters.failures[1].number)).messages).toEqual([]);
});

test('a letter that was read before a deletion cannot be stored after it', async () => {
  const { source, target, publish, pull, settle, storeLetters, stored } = await open();
  await publish(['a', 'b']);
  await settle(await pull(), 'nack');
  const intent = { id: 7, tenant, target: { kind: 'pattern', pattern: 'a', guardUntilMs: 0 } } as const;
  await target.apply([intent]);
  expect(await storeLetters(await source.takeLetters(spec, 0))).toBe(false);
  await source.apply([intent]);
  const letters = await source.takeLetters(spec, 0);
  expect(letters.messages.map(({ topic }) => topic)).toEqual(['b']);
  expect(await storeLetters(letters)).toBe(true);
  expect(await stored()).toBe(1);
});

test('a pull that was on its way with the old patterns passes over nothing that the new ones match', async () => {
  const { source, publish, pull } = await open();
  await pull();
  await source.apply([{ id: 7, tenant, target: { kind: 'group', group: spec.id, epoch: spec.epoch } }]);
  await publish(['wider.a']);
  await pull();
  const wider = { ...spec, revision: 7, topics: ['*', 'wider.*'] };
  expect((await source.pullGroup(wider, { limit: 1, maxBytes: 1000 })).messages).toMatchObject([{ topic: 'wider.a' }]);
});

test('a batch of acks costs one sync and a few records, and finished topics leave nothing behind', async () => {
  const { source, publish, pull, settle } = await open();
  await publish(names(10_000));
  const before = await source.stats();
  let batches = 0;
  for (let pulled = await pull(500); pulled.messages.length > 0; pulled = await pull(500), batches++) {
    await settle(pulled, 'ack');
  }
  const after = await source.stats();
  expect(await source.describeGroup(spec)).toMatchObject({ lag: 0 });
  expect(after.counters.syncs - before.counters.syncs).toBe(batches);
  expect(after.sequence - before.sequence).toBe(2 * batches);
  expect(after.counters.bytesAppended - before.counters.bytesAppended).toBeLessThan(400 * batches);
});

test('at its bound of unfinished topics a group starts no more, until some finish', async () => {
  const { publish, pull, settle } = await open(undefined, undefined, 64);
  const bound = 524_288 / 64;
  await publish(names(bound + 30));
  const first = await pull(10);
  const takeAll = async () => {
    let count = 0;
    for (let more = true; more; ) {
      const pulled = await pull();
      count += pulled.messages.length;
      more = pulled.more;
    }
    return count;
  };
  expect(await takeAll()).toBe(bound - 10);
  await settle(first, 'ack');
  expect(await takeAll()).toBe(10);
});

test('a damaged message behind the scan holds up only its own topic, and is not passed over', async () => {
  const { folder, source, publish, pull, settle } = await open();
  await publish(['before', 'DAMAGED', 'after']);
  await settle(await pull(), 'release');
  const [file] = filesContaining(folder, 'DAMAGED').filter((path) => path.endsWith('.log'));
  const path = resolve(folder, file);
  const intact = readFileSync(path);
  const overwrite = (text: string) => {
    const descriptor = openSync(path, 'r+');
    writeSync(descriptor, text, intact.indexOf('DAMAGED'));
    closeSync(descriptor);
  };
  overwrite('damaged');
  const pulled = await pull();
  expect(pulled.messages.map(({ topic }) => topic)).toEqual(['before', 'after']);
  await settle(pulled, 'ack');
  overwrite('DAMAGED');
  expect(await source.describeGroup(spec)).toMatchObject({ lag: 1 });
});
