import { existsSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { nodeDisk } from '../../../storage/platform/disk.js';
import { restore as restoreStore } from '../../../storage/tools/restore.js';
import { JumpingClock } from '../../support/clock.js';
import { contentsOf, copyOf, recordsIn, run, SMALL, wipe } from '../../support/damage.js';
import { filesContaining, filesIn, temporaryFolder } from '../../support/files.js';
import { ADMIN_KEY, startTestGateway } from '../../support/gateway.js';
import { DAY, erased, makeKey, makeTenant, makeToken, ok, outcome, publish, readAll } from '../../support/requests.js';

const newPath = () => join(temporaryFolder(), 'new');
const ALL = { subscribe: ['**'] };
const works = (http, credential) => outcome(http.as(credential).get('/v1/topics'));
const textsIn = async (http) => (await readAll(http)).map(({ dataBase64 }) => JSON.parse(atob(dataBase64)));
const messages = (topic, ...texts) => texts.map((data) => ({ topic, data }));

async function backUp(data) {
  const backup = newPath();
  expect(await run('backup', '--data', data, backup)).toMatchObject({ code: 0 });
  return backup;
}

async function restore(backup, old, ...flags) {
  const data = newPath();
  return { data, ...(await run('restore', '--data', data, '--deletions-from', old, ...flags, backup)) };
}

/** Replaces the gateway's folder as the runbook says to. */
async function moveTo(gateway, backup, old = gateway.data, ...flags) {
  await gateway.close();
  const { data, code, stdout, stderr } = await restore(backup, old, ...flags);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  await gateway.restart({ data });
  return { data, stdout };
}

test('every kind of deletion since the backup is repeated and erased under its receipt, and nothing else', async () => {
  const gateway = await startTestGateway({ ...SMALL, partitions: 3 });
  const { http } = gateway;
  const acme = await makeTenant(http, 'acme');
  await publish(acme.http, messages('a', '<gone-tenant>'));
  await publish(http, [{ topic: 'keyed', data: '<early>', key: 'back' }]);
  await ok(http.delete('/v1/messages?topics=keyed&key=back'));
  await publish(http, [
    { topic: 'keyed', data: 'published after its deletion', key: 'back' },
    { topic: 'keyed', data: '<gone-key>', key: 'ana' },
    { topic: 'other', data: 'same key elsewhere', key: 'ana' },
    { topic: 'jobs', data: '<gone-letter>' },
    ...messages('topic', '<gone-topic>'),
    ...messages('room.1', '<gone-pattern>'),
    ...messages('one', 'first', '<gone-one>', 'third'),
    ...messages('oldest', '<gone-oldest>', 'newer'),
  ]);
  const bob = http.as(await makeToken(http, 'bob', { publish: ['**'] }));
  await publish(bob, messages('other', '<gone-publisher>'));
  await ok(http.put('/v1/groups/work', { topics: ['jobs'], from: 'earliest', deadLetter: 'dead' }));
  const [{ delivery }] = (await ok(http.post('/v1/groups/work/pull', {}))).messages;
  await ok(http.post('/v1/groups/work/nack', { deliveries: [delivery], terminal: true }));
  await expect.poll(async () => (await readAll(http, 'dead')).length).toBe(1);
  const backup = await backUp(gateway.data);

  const receipts = [];
  for (const path of [
    '/v1/messages?topics=keyed&key=ana',
    '/v1/messages?topics=**&publisher=bob',
    '/v1/topics/topic?guard=30d',
    '/v1/topics?match=room.*',
    '/v1/topics/one/messages/1',
    '/v1/topics/jobs/messages/0',
    '/v1/topics/oldest/messages?before=1',
    '/v1/tenants/acme?erase=now',
  ]) {
    receipts.push(await ok(http.delete(path)));
  }
  await erased(http, receipts[7].id);
  const expected = await textsIn(http);
  expect(expected).toHaveLength(5);
  await gateway.close();
  const before = contentsOf(gateway.data);

  const { data, stdout } = await moveTo(gateway, backup);
  expect(stdout).toContain('Repeated 8 deletions, 0 key revocations, and 0 token revocations.');
  expect(await textsIn(http)).toEqual(expected);
  for (const { id, target } of receipts) expect(await erased(http, id)).toMatchObject({ target });
  expect(filesContaining(backup, '<gone-')).not.toEqual([]);
  expect(filesContaining(data, '<gone-')).toEqual([]);
  expect(await works(http, acme.key)).toBe('401 unauthorized');
  expect(await outcome(http.post('/v1/topics/topic/messages', 'late'))).toBe('410 topic_deleted');
  const { entries } = await ok(http.get('/v1/audit'));
  expect(entries.map(({ receipt }) => receipt)).toEqual(expect.arrayContaining(receipts.map(({ id }) => id)));
  expect(contentsOf(gateway.data)).toEqual(before);
});

test('a deletion of what came after the backup does not take what is published in its place', async () => {
  const gateway = await startTestGateway(SMALL);
  const { http } = gateway;
  const numbers = (topic, count) => messages(topic, ...Array.from({ length: count }, (_, n) => `${topic} ${n}`));
  await publish(http, [...numbers('long', 300), ...messages('short', 'kept')]);
  const backup = await backUp(gateway.data);
  await publish(http, [...numbers('long', 50), ...messages('short', 'lost'), ...messages('later', 'lost')]);
  await makeTenant(http, 'later');
  for (const path of [
    'topics/long/messages?before=340',
    'topics/short/messages/1',
    'topics/later?guard=0s',
    'tenants/later',
  ]) {
    await ok(http.delete(`/v1/${path}`));
  }

  // The second round takes the deletions from a folder that was itself restored.
  for (let round = 0, old = gateway.data; round < 2; round++) {
    ({ data: old } = await moveTo(gateway, backup, old));
    const results = await publish(
      http,
      ['later', 'long', 'short'].flatMap((topic) => messages(topic, `new ${topic}`)),
    );
    expect(results.map(({ offset }) => offset)).toEqual([0, 300, 1]);
    await erased(http, (await ok(http.delete('/v1/topics?match=none.*&erase=now'))).id);
    expect(await textsIn(http)).toEqual(['new later', 'new long', 'kept', 'new short']);
  }
});

test('keys, subjects and the admin key that were revoked since the backup stay revoked, and no others', async () => {
  const gateway = await startTestGateway(SMALL);
  const { http } = gateway;
  writeFileSync(join(gateway.data, 'admin.key'), 'the-key-that-leaked-0123456789\n');
  const [revoked, kept] = [await makeKey(http, 'default'), await makeKey(http, 'default', ALL)];
  const [ofRevoked, eve] = [await makeToken(revoked.http, 'ana', ALL), await makeToken(http, 'eve', ALL)];
  const [ana, anaOfKept] = [await makeToken(http, 'ana', ALL), await makeToken(kept.http, 'ana', ALL)];
  const backup = await backUp(gateway.data);
  const eveLater = await makeToken(http, 'eve', ALL);
  await ok(http.delete(`/v1/tenants/default/keys/${revoked.id}`));
  await ok(http.delete('/v1/tokens?subject=eve'));
  await ok(kept.http.delete('/v1/tokens?subject=ana'));
  const eveAgain = await makeToken(http, 'eve', ALL);
  writeFileSync(join(gateway.data, 'admin.key'), `${ADMIN_KEY}\n`);

  // A later backup serves as the old folder too.
  const { data, stdout } = await moveTo(gateway, backup, await backUp(gateway.data));
  expect(stdout).toContain('0 deletions, 1 key revocation, and 2 token revocations');
  for (const each of [revoked.key, ofRevoked, eve, eveLater, anaOfKept]) {
    expect(await works(http, each)).toBe('401 unauthorized');
  }
  for (const each of [kept.key, ana, eveAgain, await makeToken(http, 'eve', ALL)]) {
    expect(await works(http, each)).toBe('200');
  }
  expect(readFileSync(join(data, 'admin.key'), 'utf8')).toBe(`${ADMIN_KEY}\n`);
  await ok(http.delete('/v1/tokens?subject=eve'));
  expect(await works(http, eveAgain)).toBe('401 unauthorized');
});

test('an old folder that cannot tell the deletions is refused with the reason, and nothing is restored', async () => {
  const [gateway, other] = [await startTestGateway(SMALL), await startTestGateway(SMALL)];
  const { http, data } = gateway;
  await publish(
    http,
    ['a', 'b', 'c'].flatMap((topic) => messages(topic, topic)),
  );
  const older = await backUp(data);
  await publish(http, messages('c', 'c'));
  const backup = await backUp(data);
  for (const topic of ['a', 'b']) await ok(http.delete(`/v1/topics/${topic}`));
  const refusal = async (old) => {
    const { data: target, code, stderr } = await restore(backup, old);
    expect(code).toBe(1);
    expect(existsSync(target) ? filesIn(target).filter((file) => file !== 'lock') : []).toEqual([]);
    return stderr;
  };
  expect(await refusal(data)).toMatch(/process is using .* stop it first/);
  await Promise.all([gateway.close(), other.close()]);

  const [damaged, headless, branch] = [copyOf(data), copyOf(data), newPath()];
  const aboutA = recordsIn(damaged, 'control').filter(({ text }) => text.includes('"topic":"a"'));
  for (const record of aboutA) wipe(damaged, [record]);
  rmSync(join(headless, 'manifest.json'));
  await run('restore', '--data', branch, older);
  const olds = [other.data, newPath(), join(data, 'manifest.json'), headless, branch, damaged];
  expect(await Promise.all(olds.map(refusal))).toEqual(
    [/another store/, /no topicmux data/, /not a file/, /manifest .* is missing/, /older/, /lost.*--repair/].map(
      (reason) => expect.stringMatching(reason),
    ),
  );

  const { stdout } = await moveTo(gateway, backup, damaged, '--repair');
  expect(stdout).toMatch(/Repeated 1 deletion,[\s\S]*may not show them all/);
  expect(await textsIn(http)).toEqual(['a', 'c', 'c']);
});

test('an old folder that cannot be written to still shows that its last deletions are cut off', async () => {
  const gateway = await startTestGateway();
  const { http, data } = gateway;
  await publish(http, messages('a', 'a'));
  const backup = await backUp(data);
  await ok(http.delete('/v1/topics/a'));
  await gateway.close();
  const cut = recordsIn(data, 'control').find(({ text }) => text.includes('"topic":"a"'));
  truncateSync(join(data, cut.file), cut.start);

  // Permissions do not stop root, so a new file in the old folder gets a path that cannot be made.
  const nativePath = (path) => (path.startsWith(data) && !existsSync(path) ? join(path, 'missing') : path);
  const harms = [];
  const target = newPath();
  const ignore = async () => {};
  await restoreStore(backup, target, {
    disk: { ...nodeDisk, nativePath },
    extras: [],
    progress: ignore,
    review: ignore,
    skipLostNumbers: ignore,
    old: { folder: data, spaces: [], review: (later) => harms.push(...later.harms), repeat: ignore },
  });
  expect(harms).toMatchObject([{ kind: 'cut' }]);
  expect(filesIn(target).filter((file) => file.includes('verify-'))).toEqual([]);
});

test('a backup that is older than the audit trail is refused', async () => {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ ...SMALL, clock, receiptRetention: '1d' });
  const { http, data } = gateway;
  await publish(http, messages('forgotten', 1));
  await makeTenant(http, 'acme');
  const backup = await backUp(data);
  await erased(http, (await ok(http.delete('/v1/topics/forgotten?erase=now'))).id);
  await gateway.restart();
  clock.jump(2 * DAY);
  await erased(http, (await ok(http.delete('/v1/tenants/acme?erase=now'))).id);
  await gateway.close();
  expect(await restore(backup, data)).toMatchObject({ code: 1, stderr: expect.stringMatching(/have expired/) });
});

test('what corrections deleted since the backup is deleted again, with its dead letters, recorded or not', async () => {
  const gateway = await startTestGateway({ ...SMALL, partitions: 3 });
  const { http } = gateway;
  const edit = (topic, replaces, data = 'lost') => publish(http, [{ topic, data, replaces }]);
  await publish(http, [
    ...messages('chat', '<gone-edit>', 'kept', '<gone-last>'),
    ...messages('jobs', '<gone-letter>'),
  ]);
  await ok(http.put('/v1/groups/work', { topics: ['jobs'], deadLetter: 'dead' }));
  const [{ delivery }] = (await ok(http.post('/v1/groups/work/pull', {}))).messages;
  await ok(http.post('/v1/groups/work/nack', { deliveries: [delivery], terminal: true }));
  await expect.poll(async () => (await readAll(http, 'dead')).length).toBe(1);
  const backup = await backUp(gateway.data);

  // The correction of the first is itself replaced and erased, so no message tells of it any more.
  await edit('chat', 0);
  await edit('chat', 3, '');
  await edit('jobs', 0);
  await expect.poll(async () => (await readAll(http, 'dead')).length).toBe(0);
  await erased(http, (await ok(http.delete('/v1/topics/chat/messages/4?erase=now'))).id);
  await edit('chat', 2);
  const { data, stdout } = await moveTo(gateway, backup);
  expect(stdout).toContain('and 4 corrections');
  expect(await textsIn(http)).toEqual(['kept']);
  await publish(http, messages('chat', 'at an offset that was replaced in the old folder'));
  await expect.poll(() => filesContaining(data, '<gone-')).toEqual([]);
  expect(await textsIn(http)).toHaveLength(2);

  await gateway.close();
  for (const index of [0, 1, 2]) rmSync(join(data, `partition-0${index}`), { recursive: true });
  await moveTo(gateway, backup, data);
  expect(await textsIn(http)).toEqual(['kept']);
});

test('members that were removed and subjects that were forgotten since the backup stay so', async () => {
  const gateway = await startTestGateway({ ...SMALL, partitions: 3 });
  const { http } = gateway;
  const topics = ['a', 'b', 'c', 'd'];
  const add = ['ana', 'bob', 'gone-subject'].flatMap((subject) => topics.map((topic) => ({ subject, topic })));
  await ok(http.post('/v1/memberships', { add }));
  const token = await makeToken(http, 'gone-subject', { ...ALL, publish: ['**'] });
  await publish(http.as(token), messages('a', 'text'));
  const backup = await backUp(gateway.data);
  await ok(http.delete('/v1/subjects/ana/topics/a'));
  await ok(http.post('/v1/memberships', { remove: [add[1], add[7]] }));
  const receipt = await ok(http.delete('/v1/subjects/gone-subject'));

  const { data, stdout } = await moveTo(gateway, backup);
  expect(stdout).toContain('1 deletion, 0 key revocations, 1 token revocation, and 3 member removals.');
  const inbox = async (subject) =>
    (await ok(http.get(`/v1/subjects/${subject}/topics`))).topics.map(({ topic }) => topic);
  expect([await inbox('ana'), await inbox('bob'), await inbox('gone-subject')]).toEqual([
    ['c', 'd'],
    ['a', 'b', 'c'],
    [],
  ]);
  expect(await works(http, token)).toBe('401 unauthorized');
  expect(await erased(http, receipt.id)).toMatchObject({ target: receipt.target, messages: 1 });
  expect(filesContaining(data, 'gone-subject')).toEqual([]);

  await ok(http.put('/v1/subjects/ana/topics/a'));
  await gateway.restart();
  expect(await inbox('ana')).toEqual(['a', 'c', 'd']);
});
