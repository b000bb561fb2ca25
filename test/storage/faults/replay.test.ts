import { expect, test } from 'vitest';
import { publish, readAll, removeDerivedFiles, SMALL } from '../../support/damage.js';
import { spawnGateway } from '../../support/process.js';

test('replaying narrow deletions leaves their neighbours and later generations untouched', async () => {
  const gateway = await spawnGateway({ ...SMALL, recreateGuard: '0s' });
  const { http, data } = gateway;
  const send = (topic, key, text) => http.post(`/v1/topics/${topic}/messages?key=${key}`, text);
  for (const topic of ['user.4', 'user.4.inbox', 'solo']) await publish(http, topic, 'gone');
  for (const topic of ['user.42', 'user.42.inbox', 'user', 'solo.child']) await publish(http, topic, 'neighbour');
  await send('room', 'ana', 'gone');
  await send('room', 'anais', 'neighbour');
  await send('hall', 'ana', 'neighbour');
  for (const path of ['topics?match=user.4.**', 'topics/solo', 'messages?topics=room&key=ana']) {
    expect((await http.delete(`/v1/${path}`)).status).toBe(202);
  }
  for (const topic of ['user.4.inbox', 'solo']) await publish(http, topic, 'later');
  await send('room', 'ana', 'later');

  const everything = async () => (await readAll(http, '/v1/messages?topics=**')).messages;
  const before = await everything();
  expect(before.map(({ data }) => data)).toEqual([...Array(6).fill('neighbour'), ...Array(3).fill('later')]);
  await gateway.kill();
  removeDerivedFiles(data);
  await gateway.restart();
  expect(await everything()).toEqual(before);
});
