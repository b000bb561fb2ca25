import { expect, test } from 'vitest';
import { Room } from '../../../../gateway/core/presence/room.js';
import { systemClock } from '../../../../storage/api/clock.js';

test('a watcher that reads pages of any size, at any moments, ends with the true list', () => {
  let state = 1 + Math.floor(Math.random() * 2 ** 30);
  const seed = `seed ${state}`;
  const random = (below) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % below;
  };
  const room = new Room(systemClock);
  const truth = new Map();
  const watchers = [1, 3, 30, 300].map((period) => ({ period, place: undefined, view: new Map() }));
  let wholeViews = 0;
  for (let stamp = 0; stamp < 5000; stamp++) {
    const subject = `s${random(20)}`;
    const entry = { id: subject, tenant: 1, topic: 't', subject, data: String(random(3)), stamp };
    if (random(2) === 0) {
      room.set(entry);
      truth.set(subject, Number(entry.data));
    } else {
      room.delete(entry);
      truth.delete(subject);
    }
    for (const watcher of watchers) {
      if (random(watcher.period) > 0) continue;
      const { json, place } = room.page(watcher.place, 1 + random(400));
      const { reset, more, present, left } = JSON.parse(json);
      watcher.place = place;
      if (reset) watcher.view.clear();
      for (const each of left) watcher.view.delete(each);
      for (const each of present) watcher.view.set(each.subject, each.data);
      if (more) continue;
      expect(Object.fromEntries(watcher.view), seed).toEqual(Object.fromEntries(truth));
      wholeViews++;
    }
  }
  expect(wholeViews, seed).toBeGreaterThan(1000);
});
