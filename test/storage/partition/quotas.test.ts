import { expect, onTestFinished, test } from 'vitest';
import { Outcome } from '../../../storage/api/partition.js';
import { DEFAULT_STORE_SETTINGS } from '../../../storage/api/settings.js';
import { type Disk, nodeDisk } from '../../../storage/platform/disk.js';
import { LocalStore } from '../../../storage/store/local-store.js';
import { temporaryFolder } from '../../support/files.js';
import { draftOf, TENANT } from '../../support/store.js';

async function open(quotas, disk: Disk = nodeDisk) {
  const store = await LocalStore.open({
    folder: temporaryFolder(),
    settings: { ...DEFAULT_STORE_SETTINGS, partitions: 2 },
    rules: () => ({ tenant: () => quotas, reserved: {} }),
    jobs: 'inline',
    disk,
  });
  onTestFinished(() => store.close());
  const publish = async (topic, text, byToken = false) => {
    const batch = { tenant: TENANT, drafts: [draftOf(topic, text)], atomic: false, byToken };
    return (await store.partitionOf(TENANT, topic).publish(batch)).outcomes[0];
  };
  /** Publishes until one is refused. Gives how many were stored, and the refusal. */
  const fill = async (topicOf, text, byToken) => {
    for (let stored = 0; stored < 100; stored++) {
      const outcome = await publish(topicOf(stored), text, byToken);
      if (outcome !== Outcome.Stored) return [stored, outcome];
    }
  };
  return { store, publish, fill };
}

test.each([
  [20, 18],
  [5, 4],
  [1, 1],
])('of a quota of %i topics, tokens may create %i and keys the rest', async (maxTopics, byTokens) => {
  const { fill } = await open({ maxTopics });
  const refusal = byTokens < maxTopics ? Outcome.TokenTopicQuota : Outcome.TopicQuota;
  expect(await fill((n) => `token.${n}`, 'x', true)).toEqual([byTokens, refusal]);
  expect(await fill((n) => `key.${n}`, 'x', false)).toEqual([maxTopics - byTokens, Outcome.TopicQuota]);
});

test('tokens may store nine tenths of the bytes, and keys the rest', async () => {
  const { fill } = await open({ maxStoredBytes: 2000 });
  const text = 'x'.repeat(100);
  expect(await fill((n) => `t.${n}`, text, true)).toEqual([18, Outcome.TokenBytesQuota]);
  expect(await fill((n) => `t.${n}`, text, false)).toEqual([2, Outcome.BytesQuota]);
});

test('a partition that has failed counts as it last was, and the others take writes up to the quota', async () => {
  let broken = false;
  const check = (path) => {
    if (broken && path.includes('partition-01')) throw Object.assign(new Error('EIO: i/o error'), { code: 'EIO' });
  };
  const disk: Disk = {
    ...nodeDisk,
    open(path, mode) {
      check(path);
      const file = nodeDisk.open(path, mode);
      const write = file.write.bind(file);
      file.write = async (bytes, position) => {
        check(path);
        return write(bytes, position);
      };
      return file;
    },
  };
  const { store, publish, fill } = await open({ maxTopics: 5 }, disk);
  const names = Array.from({ length: 100 }, (_, n) => `t.${n}`);
  const [healthy, failing] = [0, 1].map((index) => names.filter((t) => store.partitionOf(TENANT, t).index === index));
  for (const topic of [failing[0], failing[1], failing[0]]) await publish(topic, 'x');
  broken = true;
  await expect(publish(failing[0], 'x')).rejects.toMatchObject({ code: 'unavailable' });
  await expect(store.partitions[1].usage(TENANT)).rejects.toMatchObject({ code: 'unavailable' });
  expect(await fill((n) => healthy[n], 'x', false)).toEqual([3, Outcome.TopicQuota]);
});
