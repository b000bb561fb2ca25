import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';

const SHORT = '123456789012345';
const LONG = '1234567890123456';

test('an admin key of under 16 characters authenticates nothing', async () => {
  const { http } = await startTestGateway({ adminKey: `${SHORT},${LONG}` });
  expect((await http.as(SHORT).get('/v1/tenants')).status).toBe(401);
  expect((await http.as(LONG).get('/v1/tenants')).status).toBe(200);
});

test('a start with only short keys is refused, and the error does not show them', async () => {
  const data = temporaryFolder();
  const refusal = await startTestGateway({ data, embedded: true, adminKey: `${SHORT},hunter2` }).catch(
    (error) => error,
  );
  expect(refusal.message).toMatch(/TOPICMUX_ADMIN_KEY or --admin-key is shorter than 16 characters/);
  expect(refusal.message).not.toMatch(/hunter2|12345/);
  expect(readdirSync(data)).toEqual([]);

  writeFileSync(join(data, 'admin.key'), `${SHORT}\n`);
  await expect(startTestGateway({ data, embedded: true, adminKey: undefined })).rejects.toThrow(
    /admin\.key" is shorter than 16/,
  );
});
