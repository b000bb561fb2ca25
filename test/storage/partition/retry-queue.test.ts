import { expect, test } from 'vitest';
import { RetryQueue } from '../../../storage/partition/groups/retry-queue.js';
import { Unfinished } from '../../../storage/partition/groups/unfinished.js';
import { Random } from '../../simulator/random.js';

test('retries come earliest first, whichever are added and removed meanwhile', () => {
  const random = new Random(1);
  const queue = new RetryQueue();
  const topics = Array.from({ length: 200 }, (_, id) => new Unfinished(id, 1, 1));
  const waiting = new Map<Unfinished, number>();
  for (let step = 0; step < 5000; step++) {
    const topic = random.pick(topics);
    queue.remove(topic);
    waiting.delete(topic);
    if (random.chance(0.7)) {
      waiting.set(topic, random.below(1000));
      queue.add(topic, waiting.get(topic));
    }
    const earliest = Math.min(...waiting.values());
    expect(queue.nextAt).toBe(earliest);
    if (waiting.size === 0 || random.chance(0.8)) continue;
    expect(queue.takeDue(earliest - 1)).toBeUndefined();
    const taken = queue.takeDue(earliest);
    expect(waiting.get(taken)).toBe(earliest);
    waiting.delete(taken);
  }
});
