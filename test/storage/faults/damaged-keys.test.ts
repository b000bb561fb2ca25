/** A row whose key is damaged is not found, so nothing asks its checksum. These stores are too large to check at a start. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { NO_RULES } from '../../../storage/api/rules.js';
import { DEFAULT_STORE_SETTINGS } from '../../../storage/api/settings.js';
import { LocalStore } from '../../../storage/store/local-store.js';
import { alter, copyOf, publish, readTopic } from '../../support/damage.js';
import { filesIn, temporaryFolder } from '../../support/files.js';
import { startTestGateway } from '../../support/gateway.js';

const OPTIONS = { partitions: 1, cacheSize: '256KiB', logLevel: 'silent', embedded: true } as const;
const nameOf = (index: number) => `t.${String(index).padStart(5, '0')}.x`;

/** Copies of the store in which a bit of that text has flipped, so that it sorts far earlier or far later. */
function* withFlipped(seed: string, suffix: string, text: string) {
  const files = filesIn(seed).filter((file) => file.endsWith(suffix) && readFileSync(join(seed, file)).includes(text));
  expect(files).toHaveLength(1);
  for (const bit of [0x20, 0x08]) {
    const data = copyOf(seed);
    alter(data, files[0], (bytes) => {
      for (let at = bytes.indexOf(text); at >= 0; at = bytes.indexOf(text, at + 1)) bytes[at] ^= bit;
    });
    yield data;
  }
}

test("a flipped bit in a topic's name in the catalog does not hide the topic, when the catalog outgrows the cache", async () => {
  const seed = await startTestGateway(OPTIONS);
  for (let first = 0; first < 9000; first += 3000) {
    const messages = Array.from({ length: 3000 }, (_, index) => ({ topic: nameOf(first + index), data: 'one' }));
    expect((await seed.http.post('/v1/messages', messages)).status).toBe(200);
  }
  await seed.close();
  const topic = nameOf(5005);
  const checks = [
    async (http) => expect((await readTopic(http, topic)).texts).toEqual(['one']),
    async (http) => expect((await http.get('/v1/topics?prefix=t.0500')).body.topics).toHaveLength(10),
    async (http) => expect((await http.get(`/v1/topics?prefix=${topic}`)).body.topics).toHaveLength(1),
  ];
  for (const check of checks) {
    for (const data of withFlipped(seed.data, '.heads', topic)) {
      const gateway = await startTestGateway({ ...OPTIONS, data });
      await check(gateway.http);
      expect((await publish(gateway.http, topic, 'two')).offset).toBe(1);
      await gateway.close();
    }
  }
});

test("a flipped bit in a fact's key in SQLite does not hide the fact, among more than a start checks", async () => {
  const settings = { ...DEFAULT_STORE_SETTINGS, partitions: 1 };
  const withControl = async (folder, work) => {
    const store = await LocalStore.open({ folder, settings, rules: () => NO_RULES, jobs: 'inline' });
    await work(store.control).finally(() => store.close());
  };
  const seed = temporaryFolder();
  const facts = Array.from({ length: 21_000 }, (_, value) => ({ space: 'test', tenant: 1, key: nameOf(value), value }));
  await withControl(seed, (control) => control.write(facts));
  const key = nameOf(20_505);
  const count = (control, prefix, descending) => control.list('test', 1, { prefix, descending, limit: 100 }).length;
  const checks = [
    [(control) => control.get('test', 1, key), 20_505],
    ...[false, true].flatMap((descending) => [
      [(control) => count(control, key, descending), 1],
      [(control) => count(control, 't.2050', descending), 10],
    ]),
  ];
  for (const [read, expected] of checks) {
    for (const data of withFlipped(seed, 'control/catalog.sqlite', key)) {
      // A read fails while the checkpoint is being rebuilt, and the poll then tries again.
      await withControl(data, async (control) => await expect.poll(() => read(control)).toBe(expected));
    }
  }
});
