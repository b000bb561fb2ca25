/** Loaded into the gateway's process. It answers each message from the soak with what the process holds. */
import { readdirSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) {
  process.on('message', () => {
    globalThis.gc();
    const { rss, heapUsed, external } = process.memoryUsage();
    const { user, system } = process.cpuUsage();
    const openFiles = readdirSync('/dev/fd').length;
    process.send({ rss, heap: heapUsed + external, openFiles, cpuMs: (user + system) / 1000 });
  });
  process.on('disconnect', () => process.kill(process.pid, 'SIGTERM'));
  process.channel.unref();
}
