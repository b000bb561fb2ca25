import { expect, test } from 'vitest';
import { addMember, memberToken, removeMember } from '../support/members.js';
import { outcome, publish } from '../support/requests.js';
import { connectTo, range, take } from '../support/sdk.js';
import { startCluster, topicOwnedBy } from './support/cluster.js';

test('on every node a member gets the next message once added, and nothing that follows its removal', async () => {
  const { nodes } = await startCluster(2);
  const token = await memberToken(nodes[0].http, 'ana');
  const rooms = [await topicOwnedBy(nodes[0], 'left'), await topicOwnedBy(nodes[1], 'right')];
  await addMember(nodes[0].http, 'ana', 'stays');
  const clients = await Promise.all(nodes.map((node) => connectTo(node, { token })));
  const subscriptions = clients.map((client) => client.subscribe('$mine', { signals: true }));
  const heard = subscriptions.map((subscription) => {
    const types = [];
    subscription.onSignal(({ type }) => types.push(type));
    return types;
  });
  await Promise.all(subscriptions.map(({ ready }) => ready));
  const expectNext = async (data: string) => {
    for (const subscription of subscriptions) expect((await take(subscription, 1))[0].json()).toBe(data);
  };

  for (const round of range(8)) {
    const topic = rooms[round % 2];
    const [one, other] = round % 4 < 2 ? nodes : nodes.toReversed();
    await addMember(one.http, 'ana', topic, { history: false });
    await clients[round % 2]
      .publish(topic, { round })
      .then(() => Promise.all(subscriptions.map((each) => take(each, 1))));
    await publish(other.http, [{ topic, data: `next ${round}` }]);
    await expectNext(`next ${round}`);
    const named = clients.map((client) => client.subscribe(topic));
    await Promise.all(named.map(({ ready }) => ready));

    await removeMember(one.http, 'ana', topic);
    await Promise.all([
      publish(other.http, [{ topic, data: 'secret' }]),
      other.http.post(`/v1/topics/${topic}/signals`, 'secret'),
    ]);
    expect(await outcome(other.http.as(token).post(`/v1/topics/${topic}/messages`, 'late'))).toBe('403 forbidden');
    for (const subscription of named) await expect(subscription.next()).rejects.toMatchObject({ code: 'forbidden' });
    await publish(one.http, [{ topic: 'stays', data: `stays ${round}` }]);
    await expectNext(`stays ${round}`);
  }
  for (const types of heard) expect(types).toEqual(range(8).flatMap(() => ['joined', 'left']));
});
