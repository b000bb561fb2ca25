import { expect, onTestFinished, test, vi } from 'vitest';
import { covers } from '../../../../sdk/protocol/names.js';
import { Outcome } from '../../../../storage/api/partition.js';
import { PatternTrie } from '../../../../storage/api/pattern-trie.js';
import { Rig } from '../../../support/store.js';

const GUARD_MS = 300_000;
const USERS = Array.from({ length: 1500 }, (_, index) => `user.${index}.**`);

async function guard(rig: Rig, patterns: string[], guardUntilMs = rig.clock.now() + GUARD_MS) {
  await Promise.all(patterns.map((pattern) => rig.delete({ kind: 'pattern', pattern, guardUntilMs })));
  await rig.erase();
}

async function isGuarded(rig: Rig, topic: string) {
  return (await rig.publish(topic, 'x')).outcomes[0] === Outcome.Guarded;
}

test.each([
  ['few', []],
  ['more than fit in memory', USERS.slice(0, 400)],
])('guards cover exactly what their patterns match, when a tenant has %s', async (_, others) => {
  const rig = await Rig.open();
  const patterns = ['a.*', '*.b.é', 'b.a.**', 'é.*.*', 'b.é', ...others];
  const extend = (names) => names.flatMap((name) => ['a', 'b', 'é'].map((part) => `${name}.${part}`));
  const [one, two] = [['a', 'b', 'é'], extend(['a', 'b', 'é'])];
  const names = [...one, ...two, ...extend(two), 'b.a.x.y', 'user.7', 'user.399.a', 'user.400.a'];
  expect(await isGuarded(rig, 'first')).toBe(false);
  await guard(rig, patterns);
  for (const name of names) {
    expect(await isGuarded(rig, name), name).toBe(patterns.some((pattern) => covers(pattern, name)));
  }

  expect(await isGuarded(rig, 'late.x.1')).toBe(false);
  await guard(rig, ['late.x.*']);
  expect(await isGuarded(rig, 'late.x.2')).toBe(true);
  await rig.restart();
  expect(await isGuarded(rig, 'late.x.2')).toBe(true);
  await guard(rig, ['late.x.*'], 0);
  expect(await isGuarded(rig, 'late.x.2')).toBe(false);
});

test("a publish does not read all of its tenant's guards into memory", async () => {
  const rig = await Rig.open();
  await guard(rig, USERS);
  await rig.restart();
  const added = vi.spyOn(PatternTrie.prototype, 'set');
  onTestFinished(() => added.mockRestore());
  expect([await isGuarded(rig, 'user.999.a'), await isGuarded(rig, 'user.new.a')]).toEqual([true, false]);
  expect(added.mock.calls.length).toBeLessThan(USERS.length / 4);
});
