import { expect, test } from 'vitest';
import { Moved } from '../../../gateway/cluster/links/link-protocol.js';
import { guardLane, PublishQueue } from '../../../gateway/cluster/routing/publish-queue.js';
import { nextTurn } from '../../../storage/api/clock.js';

/** Each lane records its calls, which the test answers. A batch is only a name. */
function openQueue() {
  const lanes = [];
  const queue = new PublishQueue(async () => {
    const calls = [];
    lanes.push(calls);
    return (batch) => new Promise((resolve, reject) => calls.push({ batch, resolve, reject }));
  });
  const publish = (name) => queue.publish(name).catch((error) => error.message);
  return { lanes, publish, sent: () => lanes.map((calls) => calls.map(({ batch }) => batch).join('')) };
}

test('calls that an owner turned away go to the next in order, once the earlier ones are answered', async () => {
  const { lanes, publish, sent } = openQueue();
  const answers = ['a', 'b', 'c'].map(publish);
  await nextTurn();
  for (const call of lanes[0].slice(1)) call.reject(new Moved());
  await nextTurn();
  answers.push(publish('d'));
  await nextTurn();
  expect(sent()).toEqual(['abc']);

  lanes[0][0].resolve('a');
  await nextTurn();
  expect(sent()).toEqual(['abc', 'bcd']);
  for (const { batch, resolve } of lanes[1]) resolve(batch);
  expect(await Promise.all(answers)).toEqual(['a', 'b', 'c', 'd']);
});

test('a call whose fate is unknown fails all made so far, and none of them is sent again', async () => {
  const { lanes, publish, sent } = openQueue();
  const answers = ['a', 'b'].map(publish);
  await nextTurn();
  lanes[0][1].reject(new Moved());
  await nextTurn();
  answers.push(publish('c'));
  lanes[0][0].reject(new Error('lost'));
  expect(await Promise.all(answers)).toEqual(['lost', 'lost', 'lost']);

  publish('d');
  await nextTurn();
  expect(sent()).toEqual(['ab', 'd']);
});

test('a lane that has refused a call refuses those behind it, even if the node has since become the owner', async () => {
  const stored = [];
  const lane = guardLane((batch) => {
    if (batch === 'a') throw new Moved();
    return Promise.resolve(stored.push(batch));
  });
  for (const answer of await Promise.allSettled([lane('a'), lane('b')])) expect(answer.reason).toBeInstanceOf(Moved);
  expect(stored).toEqual([]);
});
