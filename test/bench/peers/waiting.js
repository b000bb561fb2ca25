/** Waits without a deadline of their own: the cap of the workload that calls them ends the process. */
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { HOST } from './plan.js';

export async function until(condition) {
  while (!(await condition())) await sleep(5);
}

export async function retry(call) {
  for (;;) {
    try {
      return await call();
    } catch {
      await sleep(10);
    }
  }
}

/** Cheaper than a client's own attempts, which would take CPU from the server that is starting. */
export function listening(port) {
  return retry(async () => {
    const socket = connect(port, HOST);
    await once(socket, 'connect');
    socket.destroy();
  });
}
