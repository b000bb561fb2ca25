/** A gateway in the test's own process, on a free port and a temporary folder. Call it inside a test. */
import { randomUUID } from 'node:crypto';
import { expect, inject, onTestFinished } from 'vitest';
import { type GatewayOptions, startGateway } from '../../gateway/index.js';
import { temporaryFolder } from './files.js';
import { ADMIN_KEY, Http } from './http.js';

export { ADMIN_KEY };

/** `TEST_THREADS=4` runs the end-to-end tests with worker threads. They are off otherwise, since they slow each start. */
const threads = Number(process.env.TEST_THREADS ?? 0);

/**
 * `npm run test:kafka` runs the end-to-end tests again, each on a cluster of two. The node started here owns the
 * control partition and some of the others, so the test's own gateway must forward. Returns the options that join it.
 */
async function startPeer(settings: GatewayOptions): Promise<GatewayOptions | undefined> {
  const kafka = inject('kafka');
  if (!kafka || settings.disk) return undefined;
  const place = { kafka, kafkaTopic: `test-${randomUUID()}`, partitions: settings.partitions ?? 4 };
  const peer = await startGateway({ ...settings, ...place, port: 0, data: temporaryFolder() });
  onTestFinished(() => peer.close());
  return place;
}

/**
 * A start waits only a few seconds for its share. A partition that moved later would end a test's leases, and send its
 * subscribers back to the log. The peer has the control partition, so an odd one comes here.
 */
async function untilShared(url: string, { adminKey, partitions }: GatewayOptions) {
  const http = new Http(url).as(adminKey.split(',')[0]);
  const owned = async () => {
    const { copies } = (await http.get('/v1/nodes')).body.nodes.find(({ self }) => self);
    return copies.filter(({ role }) => role === 'owner');
  };
  await expect.poll(owned).toHaveLength(Math.ceil(partitions / 2));
}

/** `embedded` is for a promise that only a single gateway makes. */
export async function startTestGateway({ embedded = false, ...options }: GatewayOptions & { embedded?: boolean } = {}) {
  const data = options.data ?? temporaryFolder();
  // Reserving the default cache costs a third of a start, in garbage collection.
  const settings = {
    port: 0,
    adminKey: ADMIN_KEY,
    logLevel: 'error' as const,
    cacheSize: '16MiB',
    threads,
    ...options,
    data,
  };
  const place = embedded ? undefined : await startPeer(settings);
  let gateway = await startGateway(Object.assign(settings, place));
  // These hooks run newest first, so the gateway closes before its folder goes.
  onTestFinished(() => gateway.close());
  const { url, kafkaAddress } = gateway;
  if (place) await untilShared(url, settings);

  return {
    url,
    /** With `kafkaApiPort: 0`. */
    kafkaAddress,
    data,
    adminKey: ADMIN_KEY,
    /** Sends the admin key unless told otherwise. */
    http: new Http(url),
    close: () => gateway.close(),
    /** Closes it if it is open, and starts it again on the same folder and port. */
    async restart(changes: GatewayOptions = {}) {
      await gateway.close();
      if (kafkaAddress) settings.kafkaApiPort = Number(kafkaAddress.split(':').pop());
      gateway = await startGateway({ ...Object.assign(settings, changes), port: Number(new URL(url).port) });
      if (place) await untilShared(url, settings);
    },
  };
}

export type TestGateway = Awaited<ReturnType<typeof startTestGateway>>;
