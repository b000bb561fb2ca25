/** One topic, and a socket for each of its subscribers. Each message is sent once the last has reached them all. */
import { check, flood, medianMs } from '../../support/load.js';
import { SIDE_TOPICS } from '../plan.js';

const ROUNDS = 5;

export const fanOut = {
  name: 'fan-out',
  capSeconds: 45,
  once: true,
  /** Ending the process closes the sockets faster than their clients would. */
  endsClient: true,
  rows: { sockets: 'Fan-out: sockets', ms: 'Fan-out: ms until the last has the message' },
  async run({ system, client, port, plan }) {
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
    const ms = await medianMs(ROUNDS, () => {
      waiting = sockets;
      const delivered = new Promise((resolve) => {
        allReceived = resolve;
      });
      return Promise.all([delivered, client.publish(SIDE_TOPICS.crowd)]);
    });
    check('Sockets that got each message once', received.filter((count) => count === ROUNDS).length, sockets);
    return { sockets, ms };
  },
};
