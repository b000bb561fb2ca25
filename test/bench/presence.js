/** A crowd that joins one room, at once and then one by one, and leaves it. Each member has a socket and a token. */
import { setTimeout as sleep } from 'node:timers/promises';
import { withGateway } from './support/gateway.js';
import { table, target } from './support/report.js';

const CROWD = 1000;
const GRANTS = { publish: ['room.*'], subscribe: ['room.*'] };
const GIVE_UP_MS = 120_000;

async function until(holds) {
  for (const endMs = performance.now() + GIVE_UP_MS; !holds(); await sleep(10)) {
    if (performance.now() > endMs) throw new Error('The members never agreed on who is present');
  }
}

export function run({ scaled }) {
  return withGateway([], async (gateway) => {
    const size = scaled(CROWD);
    const admin = await gateway.connect();
    const clients = [];
    while (clients.length < size) {
      const { token } = await admin.tokens.create({ subject: `user-${clients.length}`, ttl: '1h', grants: GRANTS });
      clients.push(await gateway.connect({ token }));
    }

    const rows = [];
    let events = 0;
    const measure = async (name, work) => {
      events = 0;
      const [startMs, cpuSeconds] = [performance.now(), gateway.cpuSeconds()];
      await work();
      rows.push({
        Case: name,
        'Events a member': events / size,
        Seconds: (performance.now() - startMs) / 1000,
        'Gateway CPU s': gateway.cpuSeconds() - cpuSeconds,
        'RSS MiB': gateway.rssMiB(),
      });
    };
    let presences = [];
    const join = async (client, topic) => {
      const presence = await client.presence(topic, { status: 'here' });
      // The first list counts as one.
      events++;
      presence.onChange(() => events++);
      presences.push(presence);
    };
    const agreed = () => until(() => presences.every(({ members }) => members.length === presences.length));

    await measure('Join at once', async () => {
      await Promise.all(clients.map((client) => join(client, 'room.1')));
      await agreed();
    });
    await measure('Half leave', async () => {
      for (const presence of presences.splice(size / 2)) presence.leave();
      await agreed();
    });
    for (const presence of presences) presence.leave();
    presences = [];
    await sleep(100);
    await measure('Join one by one', async () => {
      for (const client of clients) await join(client, 'room.2');
      await agreed();
    });

    table(rows);
    console.log(`An event for each later arrival would be ${size / 2} events a member.`);
    for (const row of rows) target(`${row.Case}: events a member`, row['Events a member'], { atMost: 25 });
  });
}
