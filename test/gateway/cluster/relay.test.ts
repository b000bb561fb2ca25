import { expect, onTestFinished, test } from 'vitest';
import { RelayReceiver } from '../../../gateway/cluster/relay/relay-receiver.js';
import { RelaySender } from '../../../gateway/cluster/relay/relay-sender.js';
import { Rooms } from '../../../gateway/core/presence/rooms.js';
import { JumpingClock } from '../../support/clock.js';
import { range } from '../../support/sdk.js';

const entry = (subject, topic = 't') => ({ id: subject, tenant: 1, topic, subject, data: undefined, stamp: 0 });
const signal = (text, topic = 't') => ({ type: 'signal', topic, format: 2, payload: Buffer.from(text) });
const party = (subject, tenant = 1) => ({ tenant: { id: tenant }, subject });

/** Two nodes. The link from the near one to the far one can be held up or broken. */
async function pair(
  interests = [
    ['room', 1, 't'],
    ['signals', 1, 't'],
  ],
) {
  const clock = new JumpingClock();
  const closing = new AbortController();
  const heard = [];
  const link = { gate: async () => {}, readingNodes: async (_topic): Promise<string[] | undefined> => [] };
  const open = (id, send) => {
    const relay = new RelaySender({
      replication: { control: { position: { nodes: [{ id: 'near' }, { id: 'far' }] } } },
      registration: { id, run: `run of ${id}` },
      closing: closing.signal,
      link: async () => ({ relay: send }),
      readingNodes: (_, topic) => link.readingNodes(topic),
    });
    const rooms = new Rooms(clock, relay);
    const signals = { receive: ({ subject }) => heard.push(subject) };
    return { relay, rooms, receiver: new RelayReceiver({ rooms, signals, relay, clock }) };
  };
  const near = open('near', (batch) => link.gate().then(() => far.receiver.receive(batch)));
  const far = open('far', async (batch) => near.receiver.receive(batch));
  onTestFinished(() => {
    closing.abort();
    for (const { receiver } of [near, far]) receiver.close();
  });
  await far.relay.want(interests).ready;
  const present = (topic = 't') => (far.rooms.find(1, topic)?.list('', 1000) ?? []).map(({ subject }) => subject);
  return { clock, link, sender: near.relay, far, heard, present };
}

test('a node has a whole room once it follows it, and nothing of a room that it does not', async () => {
  const { sender, far, present } = await pair();
  for (const n of range(600)) sender.set(entry(`user-${n}`, 'other'));
  sender.set(entry('last'));
  await expect.poll(present).toEqual(['last']);
  expect(present('other')).toEqual([]);

  const [first, second] = [far.rooms.follow(1, 'other'), far.rooms.follow(1, 'other')];
  await second.ready;
  expect(present('other')).toHaveLength(600);
  first.release();
  first.release();
  sender.delete(entry('user-0', 'other'));
  await expect.poll(() => present('other').length).toBe(599);
  second.release();
  await expect.poll(() => present('other')).toEqual([]);
});

test("a node is sent the signals of its patterns and its members' topics, and no others", async () => {
  const { link, sender, heard } = await pair([
    ['signals', 1, 'chat.*'],
    ['members', 1],
  ]);
  const answers = { joined: ['far'], foreign: ['near'], unknown: undefined };
  link.readingNodes = (topic) => new Promise((resolve) => setTimeout(resolve, 10, answers[topic]));
  const sent = ['joined', 'foreign', 'unknown', 'chat.a'].map((topic) =>
    sender.signal(party(topic), signal('', topic)),
  );
  await Promise.all([...sent, sender.signal(party('another tenant', 2), signal('', 'chat.a'))]);
  await sender.signal(party('last'), signal('', 'chat.b'));
  await expect.poll(() => heard.toSorted()).toEqual(['chat.a', 'joined', 'last', 'unknown']);
});

test('after a broken link or a lapsed lease, the other node ends with the true presence', async () => {
  const { clock, link, sender, present } = await pair();
  const crowd = range(600).map((n) => `user-${n}`);
  for (const subject of ['gone', ...crowd]) sender.set(entry(subject));
  await expect.poll(() => present().length).toBe(601);

  const failed = new Promise<void>((resolve) => {
    link.gate = async () => {
      resolve();
      throw new Error('The link is broken');
    };
  });
  sender.delete(entry('gone'));
  await failed;
  sender.set(entry('new'));
  const counts = [];
  link.gate = async () => void counts.push(present().length);
  await expect.poll(present).toEqual(['new', ...crowd.toSorted()]);
  expect(Math.min(...counts), 'nobody left while all were sent again').toBe(601);

  // A beat that came between the jump and the lease's timer would renew the lease.
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  link.gate = () => opened;
  clock.jump(10_000);
  await expect.poll(present).toEqual([]);
  open();
  await expect.poll(() => present().length).toBe(601);
});

test("one subject's flood to a slow node is cut off, and another's signal overtakes it", async () => {
  const { link, sender, heard } = await pair();
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  link.gate = () => opened;
  const large = signal('x'.repeat(4096));
  await Promise.all(range(20_000).map(() => sender.signal(party('greedy'), large)));
  await sender.signal(party('ana'), signal('typing'));
  open();
  await expect.poll(() => heard).toContain('ana');
  expect(heard.indexOf('ana')).toBeLessThan(4);
  expect(heard.length).toBeLessThan(2000);
});
