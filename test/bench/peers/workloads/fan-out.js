/** One topic, and a socket for each of its subscribers. Each message is sent once the last has reached them all. */
import { check, flood, medianMs } from '../../support/load.js';
import { SIDE_TOPICS } from '../plan.js';

const WARM_ROUNDS = 2;
const ROUNDS = 5;

export const fanOut = {
  name: 'fan-out',
  capSeconds: 45,
  /** Ending the process closes the sockets faster than their clients would. */
  endsClient: true,
  rows: {
    sockets: 'Fan-out: sockets',
    ms: 'Fan-out: ms until the last has the message',
    cpuMicros: "Fan-out: server's CPU µs per delivery",
  },
  async run({ system, client, port, plan, gauges }) {
    const sockets = plan.scaled(10_000);
    const received = new Uint8Array(sockets);
    let waiting;
    let allReceived;
    await flood({ count: sockets, inFlight: 100 }, (socket) =>
      system.listen(port, SIDE_TOPICS.crowd, () => {
        received[socket]++;
        if (--waiting === 0) allReceived();
      }),
    );
    const round = () => {
      waiting = sockets;
      const delivered = new Promise((resolve) => {
        allReceived = resolve;
      });
      return Promise.all([delivered, client.publish(SIDE_TOPICS.crowd)]);
    };
    for (let warm = 0; warm < WARM_ROUNDS; warm++) await round();
    const cpuBefore = gauges.cpuSeconds();
    const ms = await medianMs(ROUNDS, round);
    const cpuMicros = ((gauges.cpuSeconds() - cpuBefore) / (ROUNDS * sockets)) * 1e6;
    const complete = received.filter((count) => count === WARM_ROUNDS + ROUNDS);
    check('Sockets that got each message once', complete.length, sockets);
    return { sockets, ms, cpuMicros };
  },
};
