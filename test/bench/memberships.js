/** What a million memberships take in memory, and what an inbox page costs among them and among a hundredth of them. */
import { withGateway } from './support/gateway.js';
import { check, flood, medianMs, publishAll } from './support/load.js';
import { table, target } from './support/report.js';

const ROOMS_PER_SUBJECT = 10;
const BATCH = 1000;
const PAGE = 100;
const READERS = 10;
const UNREAD = 5;
const ROUNDS = 200;

export async function run({ scaled }) {
  const small = await measure(scaled(1000));
  const large = await measure(scaled(100_000));
  table([small, large]);
  target('Peak memory, MiB', large['Peak RSS, MiB'], { atMost: 512 });
  const page = 'Inbox page of 100, ms';
  target('Inbox page, times its cost in the small store', large[page] / small[page], { atMost: 3 });
}

/** There are as many rooms as subjects, and each room has ten members and a message. */
function measure(subjects) {
  return withGateway([], async (gateway) => {
    const backend = await gateway.connect();
    const total = subjects * ROOMS_PER_SUBJECT;
    const change = async (add) => check('Refused memberships', (await backend.members.change({ add })).failed, 0);
    // Multiplying by a prime scatters the subjects, so that neighbours in a batch are not neighbours on disk.
    const membership = (index) => ({
      subject: `user-${(index * 7919) % subjects}`,
      topic: `room.${(index + Math.floor(index / subjects)) % subjects}`,
    });
    const { seconds } = await flood({ count: Math.ceil(total / BATCH), inFlight: 4 }, (batch) =>
      change(Array.from({ length: Math.min(BATCH, total - batch * BATCH) }, (_, at) => membership(batch * BATCH + at))),
    );
    await publishAll(backend, (index) => `room.${index}`, { count: subjects });

    const pageSize = Math.min(PAGE, subjects);
    const roomOf = (index) => `room.${(index * 7919) % subjects}`;
    const readerRooms = Math.min(READERS * pageSize, subjects);
    await publishAll(backend, (index) => roomOf(index % readerRooms), { count: (UNREAD - 1) * readerRooms });
    const readers = [];
    for (let number = 0; number < READERS; number++) {
      const subject = `reader-${number}`;
      await change(Array.from({ length: pageSize }, (_, at) => ({ subject, topic: roomOf(number * pageSize + at) })));
      const { token } = await backend.tokens.create({ subject, ttl: '1h', member: true });
      readers.push({ subject, client: await gateway.connect({ token }) });
    }
    const readInbox = async (round) => {
      const { subject, client } = readers[round % READERS];
      const { topics } = await client.subjects.inbox(subject, { limit: PAGE });
      check('Rooms with their unread messages', topics.filter(({ unread }) => unread === UNREAD).length, pageSize);
    };
    await medianMs(ROUNDS, readInbox);
    const pageMs = await medianMs(ROUNDS, readInbox);
    check('Members of a room', (await backend.members.list('room.0')).members.length > ROOMS_PER_SUBJECT, true);
    return {
      Memberships: total,
      Subjects: subjects,
      'Added a second': total / seconds,
      'Inbox page of 100, ms': pageMs,
      'Peak RSS, MiB': gateway.peakRssMiB(),
    };
  });
}
