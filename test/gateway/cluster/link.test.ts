import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { NodeLink } from '../../../gateway/cluster/links/link.js';
import { LinkKeys, Moved } from '../../../gateway/cluster/links/link-protocol.js';
import { LinkServer } from '../../../gateway/cluster/links/link-server.js';
import { createLog } from '../../../gateway/server/log.js';
import { systemClock } from '../../../storage/api/clock.js';

test('a call that crosses the goodbye of a node that leaves is answered, and later ones go elsewhere', async () => {
  const keys = new LinkKeys(Buffer.from('secret'), ['key']);
  const links = new LinkServer({
    self: { id: 'a' },
    keys,
    log: createLog('error', systemClock),
    open: () => (name) => name,
  });
  const server = createServer().on('upgrade', (...args) => links.upgrade(...args));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const link = new NodeLink(
    { id: 'a', url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` },
    keys,
    undefined,
  );
  onTestFinished(() => {
    link.close();
    server.close();
  });
  await link.opened;
  expect(await link.call('first', [])).toBe('first');

  links.close();
  expect(await link.call('crossing', [])).toBe('crossing');
  await expect(link.call('late', [])).rejects.toBeInstanceOf(Moved);
});
