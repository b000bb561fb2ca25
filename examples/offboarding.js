// A backend with two customers: each gets a tenant, quotas and a key. One forgets a user, then leaves with its data.
// Run it with `node examples/offboarding.js`.
import { randomUUID } from 'node:crypto';
import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startGateway } from 'topicmux';
import { connect, segment } from 'topicmux/sdk';

const data = await mkdtemp(join(tmpdir(), 'topicmux-offboarding-'));
const adminKey = randomUUID();
const gateway = await startGateway({ data, port: 0, adminKey, logLevel: 'warn' });
const admin = await connect({ url: gateway.url, key: adminKey });

async function onboard(tenant) {
  await admin.tenants.put(tenant, { quotas: { topics: 100_000, storedBytes: '1GiB', messagesPerSecond: 5000 } });
  const { key } = await admin.keys.create(tenant, { name: 'backend' });
  const client = await connect({ url: gateway.url, key });
  await client.policies.put('user.**', { retention: { maxAge: '90d' } });
  // Both tenants use the same names, and neither can see the other's.
  for (const email of ['ana@example.com', 'ben@example.com']) {
    await client.publish(`user.${segment(email)}.inbox`, `${tenant} wrote to ${email}`);
  }
  return client;
}

/** Searches the data folder byte by byte, as an auditor would. */
async function isOnDisk(text) {
  for (const entry of await readdir(data, { recursive: true, withFileTypes: true })) {
    if (!entry.isFile()) continue;
    const bytes = await readFile(join(entry.parentPath, entry.name)).catch((error) => {
      if (error.code !== 'ENOENT') throw error;
    });
    if (bytes?.includes(text)) return true;
  }
  return false;
}

const acme = await onboard('acme');
const globex = await onboard('globex');
try {
  const forgotten = await acme.topics.deleteMatching(`user.${segment('ana@example.com')}.**`, { erase: 'now' });
  await acme.deletions.wait(forgotten.id);
  console.log(`acme's message to ana is on disk: ${await isOnDisk('acme wrote to ana')}`);

  // Suspend first, so that nothing is published between the export and the deletion.
  await admin.tenants.put('acme', { suspended: true });
  for await (const message of acme.export()) {
    console.log(`Exported ${message.topic}: ${new TextDecoder().decode(message.data)}`);
  }
  const receipt = await admin.tenants.delete('acme', { erase: 'now' });
  console.log(`acme is ${(await admin.deletions.wait(receipt.id)).state}.`);
  console.log(`Its connection now gets: ${await acme.topics.list().catch((error) => error.code)}`);
  console.log(`acme's messages are on disk: ${await isOnDisk('acme wrote')}`);
  console.log(`globex's messages are on disk: ${await isOnDisk('globex wrote')}`);
} finally {
  await Promise.all([acme.close(), globex.close(), admin.close()]);
  await gateway.close();
  await rm(data, { recursive: true });
}
