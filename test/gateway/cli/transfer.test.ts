import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { failure, saved, startCli } from '../../support/cli.js';
import { temporaryFolder } from '../../support/files.js';
import { readAll } from '../../support/requests.js';

const line = (topic: string, data: unknown, rest = {}) => JSON.stringify({ topic, data, ...rest });
const numbered = (count: number) => Array.from({ length: count }, (_, n) => line('a', n));

test('what export writes, import stores again byte for byte', async () => {
  const [source, copy] = [await startCli(), await startCli()];
  await source.gateway.http.post('/v1/topics/a/messages', '{"id": 9007199254740993,\n "p": 1.10}', {
    headers: { 'content-type': 'application/json' },
  });
  await source.seed([
    { topic: 'a', dataBase64: '/wAB', key: 'k', headers: { Type: 'x' }, publisher: 'ana' },
    { topic: 'a', data: 'é\u009b', contentType: 'text/plain', final: true },
  ]);
  const file = join(temporaryFolder(), 'all.ndjson.gz');
  expect(await source.json('export', '-o', file)).toEqual([{ messages: 3 }]);
  expect(await copy.json('import', file)).toEqual([{ stored: 3, duplicates: 0 }]);

  const contents = async (cli: typeof copy) =>
    (await cli.stored('a', '&encoding=base64')).map(({ timestamp, cursor, generation, ...rest }) => rest);
  expect(await contents(source)).toHaveLength(3);
  expect(await contents(copy)).toEqual(await contents(source));
  expect(await copy.ok('export', 'a')).toBe(await source.ok('export'));
});

test('two messages that share an id are both imported, each with its id', async () => {
  const [source, copy] = [await startCli(), await startCli()];
  await source.seed([1, 2].map((data) => ({ topic: 'a', id: 'daily', dedupe: false, data })));
  expect(await copy.json('import', saved(await source.ok('export')))).toEqual([{ stored: 2, duplicates: 0 }]);
  expect((await copy.stored('a')).map(({ data, id }) => `${data} ${id}`)).toEqual(['1 daily', '2 daily']);
});

test('a file gives the same messages however it was saved', async () => {
  const cli = await startCli();
  const ways = {
    windows: (text: string) => `\ufeff${text.replaceAll('\n', '\r\n\r\n')}`,
    utf16: (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le'),
    utf16be: (text: string) => Buffer.from(text, 'utf16le').swap16(),
    gzip: (text: string) => gzipSync(`\ufeff${text}`),
    list: (text: string) => `[${text.replace('\n', ',')}]`,
  };
  for (const [topic, save] of Object.entries(ways)) {
    await cli.ok('import', saved(save(`{"topic":"${topic}","data":9007199254740993}\n${line(topic, '华东😀')}\n`)));
    expect(await cli.ok('read', topic, '--raw')).toBe('9007199254740993\n"华东😀"\n');
  }
});

test('a file with a line that cannot be read is refused whole, and the line is named', async () => {
  const cli = await startCli();
  const broken = saved([...numbered(60_000), '{"topic":"a","data":oops}'].join('\n'));
  expect(await cli.fails('import', broken)).toMatch(/Line 60001 of ".*": .*"oops}".* Nothing was imported\.$/);
  const latin1 = saved(Buffer.from(`${line('a', 1)}\n${line('a', 'café')}`, 'latin1'));
  expect(await cli.fails('import', latin1)).toMatch(/Line 2 .*Save it as UTF-8/);
  expect(await cli.fails('import', saved(gzipSync(numbered(99).join('\n')).subarray(0, -9)))).toContain('cut short');
  expect(await cli.fails('import', join(dirname(broken), 'missing'))).toContain('does not exist');
  expect(await cli.stored('a')).toEqual([]);
});

test('an import that stops says how to continue, and continuing leaves no gap or repeat', async () => {
  const cli = await startCli();
  const lines = numbered(9);
  const mistyped = lines.with(3, line('a', 3, { kye: 'k' })).with(6, 'oops');
  expect(failure(await cli.pipe(mistyped.join('\n'), 'import'))).toMatch(
    /Line 4 of standard input: .*"kye".* --skip 3\. \(request [\w-]+\)$/,
  );
  expect(failure(await cli.pipe(lines.with(6, 'oops').join('\n'), 'import', '--skip', '3'))).toMatch(
    /Line 7 .* --skip 6\.$/,
  );
  await cli.ok('import', saved(lines.join('\n')), '--skip', '6');
  expect((await cli.stored('a')).map(({ data }) => data)).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8]);
});

test('messages that the gateway refuses fail the import, and their lines are named', async () => {
  const cli = await startCli();
  await cli.seed([{ topic: 'sealed', data: 0, final: true }]);
  const file = saved([line('a', 1), line('sealed', 2), line('sealed', 3), line('a', 4), line('sealed', 5)].join('\n'));
  expect(await cli.fails('import', file)).toMatch(
    /Line 2 .*sealed.* 3 messages refused, on lines 2-3, 5\. 2 messages imported/,
  );
});

test("an import keeps within the gateway's limits and the tenant's rate", async () => {
  const cli = await startCli({ maxBatchMessages: 40, maxRequestSize: '1KiB' });
  await cli.gateway.http.put('/v1/tenants/default', { quotas: { messagesPerSecond: 200 } });
  expect(await cli.json('import', saved(numbered(450).join('\n')))).toEqual([{ stored: 450, duplicates: 0 }]);
  const stored = await readAll(cli.gateway.http, 'a');
  expect(stored.map(({ dataBase64 }) => JSON.parse(atob(dataBase64)))).toEqual(
    Array.from({ length: 450 }, (_, n) => n),
  );
  expect(await cli.fails('import', saved(`${line('b', 1)}\n${line('b', 'x'.repeat(2000))}`))).toMatch(
    /Line 2 .* --skip 1\./,
  );
});

test('an export that fails leaves the file of an earlier one as it was', async () => {
  const cli = await startCli();
  const file = saved('earlier');
  expect(await cli.fails('export', 'bad name', '-o', file)).toContain('"bad name"');
  expect([readdirSync(dirname(file)), readFileSync(file, 'utf8')]).toEqual([['input'], 'earlier']);
  expect(await cli.fails('export', '-o', join(file, 'below'))).toContain('Cannot write');
});
