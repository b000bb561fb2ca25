import { once } from 'node:events';
import { expect, test } from 'vitest';
import { failure, parseLines, saved, startCli } from '../../support/cli.js';

const EXACT = '{"id":9007199254740993,"price":1.10}';

test('numbers stay as they were written, in and out, in every style', async () => {
  const cli = await startCli();
  expect(await cli.ok('publish', 'a', EXACT)).toBe('Published to a at offset 0.\n');
  expect((await cli.gateway.http.get('/v1/topics/a/messages')).text).toContain(`"data":${EXACT}`);
  expect(await cli.ok('read', 'a')).toMatch(/^\S+Z {2}a #0 {2}\{"id":9007199254740993,"price":1\.10\}\n$/);
  expect(await cli.ok('read', 'a', '--json')).toContain(`"data":${EXACT}`);
  expect(await cli.ok('read', 'a', '--raw')).toBe(`${EXACT}\n`);
});

test('the type of a payload follows from its bytes, whether they come from a file or a pipe', async () => {
  const cli = await startCli();
  const files = [Buffer.from([0xff, 0, 1]), '\ufeff{"a":\r\n 1}\r\n', Buffer.from('\ufeff[2]', 'utf16le'), 'héllo\n'];
  await cli.ok('publish', 'a', ...files.flatMap((content) => ['--file', saved(content)]));
  expect((await cli.pipe('{a: 1}', 'publish', 'a')).stderr).toContain('not valid JSON');
  await cli.ok('publish', 'a', '42', '--content-type', 'text/csv');
  expect(await cli.stored('a')).toMatchObject([
    { contentType: 'application/octet-stream', dataBase64: '/wAB' },
    { contentType: 'application/json', data: { a: 1 } },
    { contentType: 'application/json', data: [2] },
    { contentType: 'text/plain', data: 'héllo\n' },
    { contentType: 'text/plain', data: '{a: 1}' },
    { contentType: 'text/csv', data: '42' },
  ]);
  expect(parseLines(await cli.ok('read', 'a', '--json'))).toHaveLength(6);
});

test('a message takes its options, and a refusal is a failure', async () => {
  const cli = await startCli();
  const args = ['publish', '订单.华东', 'x', '-k', 'ana', '-H', 'Type=a=b', '-H', 'lang: 中文', '--id', 'one'];
  await cli.ok(...args);
  expect(await cli.json(...args)).toMatchObject([{ offset: 0, duplicate: true }]);
  expect(await cli.stored('订单.华东')).toMatchObject([
    { key: 'ana', id: 'one', headers: { Type: 'a=b', lang: '中文' } },
  ]);
  expect(await cli.fails('publish', '订单.华东', 'y', '--expected-offset', '0')).toContain('next offset is 1');
  expect(await cli.fails('publish', 'a', '{', '--content-type', 'application/json')).toMatch(/^error: The .*JSON/);
});

test('--lines publishes each line as it arrives, and skips blank ones', async () => {
  const cli = await startCli();
  const { child, exited } = cli.start('publish', 'log', '--lines');
  child.stdin.write(Buffer.from('\ufeffone\r\n\r\n{"n":2}\nt\u00e9').subarray(0, -1));
  await expect.poll(() => cli.stored('log')).toHaveLength(2);
  child.stdin.end(Buffer.from('é').subarray(1));
  expect(await exited).toMatchObject({ code: 0, stderr: 'Published 3 messages.\n' });
  expect((await cli.stored('log')).map(({ data }) => data)).toEqual(['one', { n: 2 }, 'té']);
});

test('--lines takes any line ending, and counts a CRLF that arrives in two parts as one', async () => {
  const cli = await startCli({ maxPayloadSize: '1KiB' });
  const { child, exited } = cli.start('publish', 'log', '--lines');
  child.stdin.write('one\rtwo\r');
  await expect.poll(() => cli.stored('log')).toMatchObject([{ data: 'one' }, { data: 'two' }]);
  child.stdin.end(`\n${'x'.repeat(2000)}`);
  expect(failure(await exited)).toContain('Line 3 of standard input');
});

test('a read goes through every page, and starts and stops where it is told to', async () => {
  const cli = await startCli();
  await cli.seed(Array.from({ length: 4500 }, (_, n) => ({ topic: n < 4499 ? 'r.a' : 'r.b', data: n })));
  const read = async (...args: string[]) => (await cli.json('read', ...args)).map(({ data }) => data);
  expect(await read('r.a')).toEqual(Array.from({ length: 4499 }, (_, n) => n));
  expect(await read('r.a', '--last', '2500')).toEqual(Array.from({ length: 2500 }, (_, n) => 1999 + n));
  expect(await read('r.a', '--from', '7', '--limit', '2')).toEqual([7, 8]);
  expect((await read('r.*', '--last', '1')).sort()).toEqual([4498, 4499]);
  expect(await read('r.a,r.b', '--since', '1h', '--filter', 'data == 4499')).toEqual([4499]);
  expect(await cli.fails('read', 'missing')).toContain('"missing"');
  expect(await cli.run('export', 'missing')).toMatchObject({ code: 0, stdout: '', stderr: 'No messages.\n' });
});

test('tail waits for its topic, crosses a restart with no gap or repeat, and ends at the final message', async () => {
  const cli = await startCli();
  const tail = cli.start('tail', 'job', '--raw');
  await expect.poll(() => tail.output.stderr).toContain('Following job');
  await cli.seed([{ topic: 'job', data: 1 }]);
  await expect.poll(() => tail.output.stdout).toBe('1\n');
  await cli.gateway.close();
  await expect.poll(() => tail.output.stderr).toContain('not answering');
  await cli.gateway.restart();
  await cli.seed([
    { topic: 'job', data: 2 },
    { topic: 'job', data: 3, final: true },
  ]);
  expect(await tail.exited).toMatchObject({ code: 0, stdout: '1\n2\n3\n', stderr: expect.stringContaining('sealed') });
  expect(await cli.run('tail', 'job')).toMatchObject({
    code: 0,
    stdout: '',
    stderr: expect.stringMatching(/^job is sealed.*\n$/),
  });
});

test('tail fails when its topic is deleted', async () => {
  const cli = await startCli();
  await cli.seed([{ topic: 'a', data: 1 }]);
  const tail = cli.start('tail', 'a', '--json', '--last', '1');
  await expect.poll(() => tail.output.stdout).toContain('"data":1');
  await cli.gateway.http.delete('/v1/topics/a?force=true');
  expect(failure({ ...(await tail.exited), stdout: '' })).toContain('deleted');
});

test('a reader that closes the pipe ends the command quietly', async () => {
  const cli = await startCli();
  await cli.seed(Array.from({ length: 5000 }, (_, n) => ({ topic: `t.${n}`, data: 'x'.repeat(200) })));
  for (const args of [
    ['read', '**'],
    ['tail', '**', '--from', 'earliest', '--json'],
    ['export'],
    ['topics', '--json'],
  ]) {
    const { child, exited } = cli.start(...args);
    await once(child.stdout, 'data');
    child.stdout.destroy();
    expect(await exited).toMatchObject({ code: 0, stderr: '' });
  }
});
