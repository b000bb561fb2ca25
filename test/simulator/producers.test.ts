/** Idempotent producers that keep five batches in flight, on a disk that fails, with compaction in between. */
import { afterEach, expect, test, vi } from 'vitest';
import { Outcome } from '../../storage/api/partition.js';
import { PRODUCER_MEMORY_MS } from '../../storage/api/producers.js';
import { Producers } from '../../storage/state/producers.js';
import { draftOf, Rig, TENANT } from '../support/store.js';
import { Machine } from './machine.js';
import { Random } from './random.js';
import { Tenants } from './tenants.js';

/** `PRODUCER_SEEDS=1000` runs more. */
const SEEDS = Number(process.env.PRODUCER_SEEDS ?? 12);
const TOPICS = ['a', 'b', 'c'];

afterEach(() => {
  vi.restoreAllMocks();
});

/** Each topic has one producer, so a message's number is also the offset that it must get. */
function batchOf(parts: { topic: string; number: number; count: number }[]) {
  const drafts = [];
  const producers = parts.map(({ topic, number, count }) => {
    const first = drafts.length;
    for (let at = 0; at < count; at++) drafts.push(draftOf(topic, `${number + at}`.padEnd(100)));
    return { first, count, hash: `hash-${topic}`, epoch: 0, number, mayResume: false };
  });
  return { tenant: TENANT, drafts, producers, atomic: true, alike: true };
}

async function simulate(seed: number) {
  const random = new Random(seed).fork();
  const machine = new Machine(random.fork(), new Tenants(), () => {});
  const partition = () => machine.store.partitions[0];
  const sent = { a: 0, b: 0, c: 0 };
  let window = [];
  let duplicates = 0;
  let intent = 0;
  const next = (topic: string) => {
    const count = random.between(1, 3);
    sent[topic] += count;
    return { topic, number: sent[topic] - count, count };
  };
  /** Returns whether the request was answered. Only one behind a failed request may be out of order. */
  const check = (request, result, isBehindFailure: boolean) => {
    if (result.status === 'rejected') {
      machine.excuse(result.reason, 'A publish');
      return false;
    }
    const { outcomes, offsets } = result.value;
    if (isBehindFailure) return false;
    for (const { first, number } of batchOf(request).producers) {
      expect([Outcome.Stored, Outcome.Duplicate]).toContain(outcomes[first]);
      expect(offsets[first]).toBe(number);
      if (outcomes[first] === Outcome.Duplicate) duplicates++;
    }
    return true;
  };
  const send = async () => {
    const calls = window.map((request) => partition().publish(batchOf(request)));
    const results = await machine.finish(Promise.allSettled(calls), 'Publishing');
    let answered = 0;
    for (const [index, request] of window.entries()) if (check(request, results[index], answered < index)) answered++;
    return answered;
  };

  try {
    await machine.start();
    for (let round = 0; round < 25; round++) {
      while (window.length < 5) window.push(TOPICS.filter((topic) => topic === 'a' || random.chance(0.5)).map(next));
      machine.threaten();
      // Some answers are lost on their way.
      window = window.slice(random.below((await send()) + 1));
      await machine.recover();
      const state = await machine.finish(partition().describe(TENANT, 'a'), 'Describing');
      if (state && random.chance(0.3)) {
        const target = {
          kind: 'oldest',
          topic: 'a',
          topicId: state.topicId,
          generation: '',
          start: 0,
          end: state.nextOffset,
        } as const;
        await machine.finish(partition().apply([{ id: ++intent, tenant: TENANT, target }]), 'Deleting');
        await machine.finish(partition().erase(machine.clock.now()), 'Erasing');
      }
      if (random.chance(0.3)) {
        await machine.restart({ orderly: false });
        await machine.recover();
      }
    }
    expect(await send()).toBe(window.length);
    for (const topic of TOPICS) {
      const read = { tenant: TENANT, topic, start: { offset: 0 }, limit: 10_000, maxBytes: 2 ** 24 };
      const { state, messages } = await machine.finish(partition().readTopic(read), 'Reading');
      expect(state.nextOffset).toBe(sent[topic]);
      expect(messages.map(({ payload }) => Number(payload.toString()))).toEqual(messages.map(({ offset }) => offset));
      expect(messages).toHaveLength(sent[topic] - state.firstOffset);
    }
    return { duplicates, crashes: machine.counters.crashes, diskErrors: machine.counters.diskErrors };
  } finally {
    await machine.dispose();
  }
}

async function runSeeds() {
  const totals = { duplicates: 0, crashes: 0, diskErrors: 0 };
  for (let seed = 1; seed <= SEEDS; seed++) {
    const counters = await simulate(seed).catch((cause) => {
      throw new Error(`Seed ${seed}: ${cause}`, { cause });
    });
    for (const name in totals) totals[name] += counters[name];
  }
  return totals;
}

test('across crashes and compaction, each batch is stored once and in order', { timeout: SEEDS * 5000 }, async () => {
  for (const [name, total] of Object.entries(await runSeeds())) expect(total, name).toBeGreaterThan(0);
});

test("the simulation fails when compaction drops the record of a producer's batches", async () => {
  vi.spyOn(Producers.prototype, 'needs').mockReturnValue(false);
  await expect(runSeeds()).rejects.toThrow(/AssertionError/);
});

test('a producer is forgotten a day after its last batch', async () => {
  const rig = await Rig.open();
  const send = async (number: number) =>
    (await rig.partition.publish(batchOf([{ topic: 'a', number, count: 1 }]))).outcomes[0];
  await send(0);
  rig.clock.advance(PRODUCER_MEMORY_MS - 1);
  expect(await send(0)).toBe(Outcome.Duplicate);
  rig.clock.advance(1);
  expect([await send(1), await send(0)]).toEqual([Outcome.OutOfOrder, Outcome.Stored]);
});
