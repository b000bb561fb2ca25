/** The cluster's own routes on a real server, over a registry held in memory. test/kafka has them over Kafka. */
import { expect, onTestFinished, test } from 'vitest';
import { nodeOperations } from '../../../gateway/cluster/nodes.js';
import { Closers } from '../../../gateway/server/closers.js';
import { resolveConfig } from '../../../gateway/server/config/config.js';
import { createLog } from '../../../gateway/server/log.js';
import { openCore } from '../../../gateway/server/open-core.js';
import { createHttpServer } from '../../../gateway/transports/http/server.js';
import { attachWebSocket } from '../../../gateway/transports/ws/index.js';
import { connect } from '../../../sdk/index.js';
import { systemClock as clock } from '../../../storage/api/clock.js';
import { failure, parseLines } from '../../support/cli.js';
import { temporaryFolder } from '../../support/files.js';
import { ADMIN_KEY } from '../../support/http.js';
import { spawnCommand } from '../../support/process.js';

const HERE = { id: 'a1', url: 'http://127.0.0.1:4884' };
const LOST = { id: 'b2', url: 'http://127.0.0.1:4885' };
const COPIES = [
  ...['owner', 'owner', 'standby', 'leaving'].map((role, partition) => ({ partition, role, lagMs: 240, progress: 1 })),
  { partition: 4, role: 'building', lagMs: null, progress: 0.625 },
];

async function startNode(members = [HERE.id]) {
  const config = resolveConfig({ data: temporaryFolder(), adminKey: ADMIN_KEY });
  const [log, closers, drain] = [createLog('error', clock), new Closers(), new AbortController()];
  onTestFinished(() => closers.close());
  const { core } = await openCore({ config, clock, log, draining: drain.signal }, closers);

  const written = [];
  const control = { index: 5, owner: HERE, position: { nodes: [LOST, HERE] }, current: async () => {} };
  const copies = [...[0, 1].map((index) => ({ index, owner: HERE })), control];
  const replication = { control, copies, writeNote: async (id) => written.push(id) };
  const statusOf = async (node) => (node === HERE ? { copies: COPIES, lagMs: 240 } : undefined);
  const parts = { replication, membership: { members }, self: HERE, log, statusOf, auditAhead: async () => {} };
  core.operations.push(...nodeOperations(parts));

  const app = await createHttpServer(core);
  const sockets = attachWebSocket(app.server, core);
  closers.add(async () => void (await Promise.all([sockets.close(), app.close()])));
  closers.add(() => drain.abort());
  return { url: await app.listen({ host: '127.0.0.1', port: 0 }), written };
}

test('the command lists the nodes, and retires only one that is lost, after a yes', async () => {
  const { url, written } = await startNode();
  const run = (...args: string[]) => spawnCommand(['nodes', ...args, '--url', url, '--key', ADMIN_KEY]).exited;
  expect((await run()).stdout.split('\n')).toEqual([
    'NODE  ADDRESS                STATE          PARTITIONS     STANDBY FOR    LAG',
    'a1    http://127.0.0.1:4884  up (this one)  0, 1, control  2            0.2 s',
    'b2    http://127.0.0.1:4885  unreachable    -              -                -',
    '',
    'a1: Building 4 (62%).',
    'a1: Keeping 3 until the new copies have caught up.',
    'b2: Erasure waits for it. Start it, or destroy its folder and retire it. If it is running, see its log.',
    '',
  ]);
  expect(parseLines((await run('--json')).stdout)).toMatchObject([HERE, LOST]);

  expect(failure(await run('retire', 'b2'))).toContain('--yes');
  expect(failure(await run('retire', 'a1', '--yes'))).toContain('is running');
  expect(failure(await run('retire', 'c3', '--yes'))).toContain('no node "c3"');
  expect(failure(await run('drain', 'a1'))).toContain('No other node');
  expect(written).toHaveLength(0);
  expect(await run('retire', 'b2', '--yes')).toMatchObject({ code: 0, stderr: expect.stringContaining('Retired') });
  expect(written).toHaveLength(1);
});

test('a node that is in the group and does not answer is not taken for a stopped one', async () => {
  const { url } = await startNode([HERE.id, LOST.id]);
  const { stdout } = await spawnCommand(['nodes', '--url', url, '--key', ADMIN_KEY]).exited;
  expect(stdout).toMatch(/^b2: It is in the Kafka group but does not answer.*--advertise/m);
});

test('the SDK lists the nodes and retires one', async () => {
  const { url, written } = await startNode();
  const client = await connect({ url, key: ADMIN_KEY });
  onTestFinished(() => client.close());
  expect((await client.nodes.list()).nodes).toMatchObject([{ ...HERE, self: true }, LOST]);
  await expect(client.nodes.drain('b2')).rejects.toMatchObject({ code: 'conflict' });
  await expect(client.nodes.retire('a1')).rejects.toMatchObject({ code: 'conflict' });
  expect(await client.nodes.retire('b2')).toMatchObject({ ...LOST, state: 'retired' });
  expect(written).toHaveLength(1);
});
