import { EventEmitter } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { callsTo } from '../../../gateway/cluster/links/calls.js';
import { OwnerStream } from '../../../gateway/cluster/streams/owner-stream.js';
import { StreamHost } from '../../../gateway/cluster/streams/stream-host.js';
import { DEFAULT_STORE_SETTINGS } from '../../../storage/api/settings.js';
import { LocalStore } from '../../../storage/store/local-store.js';
import { temporaryFolder } from '../../support/files.js';
import { range } from '../../support/sdk.js';
import { draftOf, TENANT } from '../../support/store.js';

const MIB = 2 ** 20;

test('a reader that falls far behind gets a gap in place of its messages, and still every change of its memberships', async () => {
  const store = await LocalStore.open({
    folder: temporaryFolder(),
    settings: { ...DEFAULT_STORE_SETTINGS, partitions: 1, segmentBytes: 4 * MIB },
    rules: () => ({ tenant: () => ({ maxTopics: undefined, maxStoredBytes: undefined }), reserved: {} }),
    jobs: 'inline',
  });
  const [partition] = store.partitions;
  const copy = { serving: true, leading: true, position: { owner: { term: 'one' } }, events: new EventEmitter() };
  const owner = { streams: callsTo(new StreamHost([copy], [partition])) };
  const stream = new OwnerStream({
    ...{ index: 0, self: { id: 'reader' }, closing: new AbortController().signal },
    route: { withOwner: (work) => work(owner) },
    lease: { confirm: () => undefined },
  });
  onTestFinished(() => {
    stream.close();
    copy.leading = false;
    copy.events.emit('owner');
    return store.close();
  });
  const publish = (topic, text) => partition.publish({ tenant: TENANT, drafts: [draftOf(topic, text)], atomic: false });
  const join = (subject, topic) =>
    partition.changeMembers(TENANT, [{ subject, topic, terms: { publish: true, history: true } }]);
  const steps = stream[Symbol.asyncIterator]();
  const take = async (count: number) => {
    const events = [];
    while (events.length < count) events.push(...(await steps.next()).value);
    return events.map(({ kind, topic, messages }) => `${kind} ${topic ?? messages?.[0].topic ?? ''}`.trim());
  };
  stream.want(['tenant', TENANT], true);
  stream.want(['topics', TENANT, 'big.*'], true);
  stream.want(['reader', TENANT, store.keyedHash(TENANT, 'ana')], true);
  expect(await take(1)).toEqual(['gap']);
  await publish('other', 'unwanted');
  await join('ana', 'first');
  await publish('first', 'x');
  expect(await take(2)).toEqual(['membership first', 'published first']);

  for (const n of range(20)) {
    await publish('big.a', 'x'.repeat(MIB));
    await Promise.all([join('ana', `room.${n}`), join('bob', `room.${n}`)]);
  }
  expect(await take(21)).toEqual(['gap', ...range(20).map((n) => `membership room.${n}`)]);
  await publish('big.b', 'x');
  expect(await take(1)).toEqual(['published big.b']);
});
