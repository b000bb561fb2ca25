/** What a delivery to members costs, as the members of its topic grow, and as the subjects who are connected do. */
import { setTimeout as sleep } from 'node:timers/promises';
import { withGateway } from './support/gateway.js';
import { check, flood, PAYLOAD } from './support/load.js';
import { table, target } from './support/report.js';

const ROOM_MEMBERS = 10;
const ROOMS_PER_SUBJECT = 10;
const MESSAGES = 2000;
const DELIVERIES = 30_000;
/** Two heartbeats of every socket. */
const IDLE_SECONDS = 30;

export function run({ scaled }) {
  const subjects = Math.max(200, scaled(10_000));
  const few = 100;
  const sizes = [few, Math.round(Math.sqrt(few * subjects)), subjects];

  return withGateway([], async (gateway) => {
    const admin = await gateway.connect();
    let connected = 0;
    let delivered = 0;
    let expected = 0;
    let arrived;
    let idleShare = 0;

    /** Each ten subjects share ten rooms. A hall of each size holds the first subjects. */
    const topicsOf = (index) => [
      ...Array.from({ length: ROOMS_PER_SUBJECT }, (_, room) => `room.${Math.floor(index / ROOM_MEMBERS)}.${room}`),
      ...sizes.filter((size) => index < size).map((size) => `hall.${size}`),
    ];
    const add = Array.from({ length: subjects }, (_, index) =>
      topicsOf(index).map((topic) => ({ subject: `user-${index}`, topic })),
    ).flat();
    for (let first = 0; first < add.length; first += 1000) {
      const response = await fetch(`${gateway.url}/v1/memberships`, {
        method: 'POST',
        headers: { authorization: `Bearer ${gateway.key}`, 'content-type': 'application/json' },
        body: JSON.stringify({ add: add.slice(first, first + 1000) }),
      });
      check('The memberships refused', (await response.json()).failed, 0);
    }

    const connectUpTo = (count) =>
      flood({ count: count - connected, inFlight: 64 }, async () => {
        const { token } = await admin.tokens.create({ subject: `user-${connected++}`, ttl: '1h', member: true });
        const mine = (await gateway.connect({ token })).subscribe('$mine');
        await mine.ready;
        void (async () => {
          for await (const _ of mine) if (++delivered === expected) arrived();
        })();
      });

    /** One message at a time, each until its last member has it. The first tenth only warms up. */
    async function measure(topics, members, count, topicOf) {
      const send = async (index) => {
        expected += members;
        await Promise.all([new Promise((resolve) => (arrived = resolve)), admin.publish(topicOf(index), PAYLOAD)]);
      };
      for (let index = 0; index < count / 10; index++) await send(index);
      const [startSeconds, startMs] = [gateway.cpuSeconds(), performance.now()];
      for (let index = 0; index < count; index++) await send(index);
      const cpuMs = (1000 * (gateway.cpuSeconds() - startSeconds)) / count;
      const wallMs = (performance.now() - startMs) / count;
      check('The deliveries', delivered, expected);
      return {
        Connected: connected,
        Topics: topics,
        "Topic's members": members,
        'Gateway CPU per message, ms': cpuMs,
        'Less idle, per delivery, µs': (1000 * (cpuMs - idleShare * wallMs)) / members,
        'Until the last has it, ms': wallMs,
        'RSS, MiB': gateway.rssMiB(),
      };
    }

    /** Publishes to the rooms of the first `count` subjects. */
    function measureRooms(count) {
      const circles = Math.floor(count / ROOM_MEMBERS);
      const roomOf = (index) => `room.${(index * 7919) % circles}.${Math.floor(index / 7) % ROOMS_PER_SUBJECT}`;
      return measure(circles * ROOMS_PER_SUBJECT, ROOM_MEMBERS, MESSAGES, roomOf);
    }

    await connectUpTo(few);
    await measureRooms(few);
    const rows = [await measureRooms(few)];
    await connectUpTo(subjects);
    // Heartbeats take time whether or not anything is published, and are no part of a delivery.
    const beforeIdle = gateway.cpuSeconds();
    await sleep(1000 * IDLE_SECONDS);
    idleShare = (gateway.cpuSeconds() - beforeIdle) / IDLE_SECONDS;
    console.log(`${subjects} idle sockets take ${(100 * idleShare).toFixed(1)}% of a core.`);
    rows.push(await measureRooms(few), await measureRooms(subjects));
    for (const size of sizes) rows.push(await measure(1, size, Math.ceil(DELIVERIES / size), () => `hall.${size}`));
    table(rows);
    const cost = (row) => row['Less idle, per delivery, µs'];
    target(`The same rooms' cost with ${subjects} connected, over that with ${few}`, cost(rows[1]) / cost(rows[0]), {
      atMost: 2,
    });
    target(`A delivery's cost among ${subjects} members, over that among ${few}`, cost(rows[5]) / cost(rows[3]), {
      atMost: 2,
    });
  });
}
