/** How a log that is on Kafka divides what is staged into commits. */
import { expect, test } from 'vitest';
import { nextTurn } from '../../../storage/api/clock.js';
import { Committer } from '../../../storage/engine/committer.js';
import { FakeClock } from '../../simulator/fake-clock.js';

const HEADER = { type: 1, flags: 0, format: 0, tenant: 1, sequence: 1, time: 0, topicId: 1, offset: 0 };

/** Stages a record in each of 200 turns, and resolves with how many were in each commit. */
async function commitsOf(payloadBytes: number, turnMs: number) {
  const clock = new FakeClock();
  const commits: number[] = [];
  let staged = 0;
  const append = async () => {
    commits.push(staged);
    staged = 0;
  };
  const log = { marked: true, append: async () => {} };
  const listener = { durable() {}, failed() {}, isFull: () => false, hasJobs: () => false };
  const committer = new Committer(log, clock, listener, { maxStagedBytes: 2 ** 22, append });
  committer.leading = true;
  for (let turn = 0; turn < 200; turn++) {
    committer.stage().add(HEADER, undefined, undefined, Buffer.alloc(payloadBytes));
    staged++;
    clock.advance(turnMs);
    await nextTurn();
  }
  await committer.flush();
  return commits;
}

test('a small commit goes at once', async () => {
  expect(await commitsOf(100, 0)).toEqual(Array(200).fill(1));
});

test('a larger one waits while more keeps coming, but only until it is large or old', async () => {
  expect(await commitsOf(8 * 1024, 0)).toEqual([64, 64, 64, 8]);
  expect(await commitsOf(8 * 1024, 10)).toEqual(Array(40).fill(5));
});
