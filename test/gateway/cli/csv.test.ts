import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { Readable } from 'node:stream';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { Columns, wantedColumns } from '../../../gateway/cli/csv/columns.js';
import { DATE_ORDERS } from '../../../gateway/cli/csv/options.js';
import { readRows } from '../../../gateway/cli/csv/rows.js';
import { TimeColumn } from '../../../gateway/cli/csv/time-column.js';
import { MAIN, saved, startCli } from '../../support/cli.js';

/** The messages of a file that arrives a few bytes at a time, each with its line. */
async function rowsOf(text: string | Buffer, flags = {}) {
  const options = { topic: 'ticket.{ticket_id}', ...flags };
  const bytes = Buffer.from(text);
  const chunks = Array.from({ length: Math.ceil(bytes.length / 7) }, (_, n) => bytes.subarray(7 * n, 7 * n + 7));
  const rows = [];
  let columns: Columns;
  await readRows(Readable.from(chunks), { wanted: wantedColumns(options), options }, (cells, line) => {
    if (!columns) columns = new Columns(cells, options);
    else if (!columns.isHeader(cells)) rows.push({ line, ...columns.message(cells) });
  });
  return rows;
}

/** The times of a column whose first cell is on line 2. */
function timesOf(cells: string[], flags = {}) {
  const column = new TimeColumn({ topic: 'a', ...flags });
  const readings = cells.map((cell, index) => column.read(cell, index + 2));
  const order = DATE_ORDERS.indexOf(column.settle());
  return readings.map((times) => new Date(times[order]).toISOString().replace('.000', ''));
}

const CLEAN = 'ticket_id,author,subject\n42,José,"Fire, ""big""; send\nhelp"\n007,bo,1e3\n';
const MESSAGES = [
  { topic: 'ticket.42', data: { ticket_id: '42', author: 'José', subject: 'Fire, "big"; send\nhelp' } },
  { topic: 'ticket.007', data: { ticket_id: '007', author: 'bo', subject: '1e3' } },
];
const delimited = (delimiter: string) => CLEAN.replace(/,(?! )/g, delimiter);

test.each([
  ['clean', CLEAN],
  ['semicolons', delimited(';')],
  ['tabs', delimited('\t')],
  ['spaces after the commas', delimited(', ')],
  ['CRLF, and no last line break', CLEAN.trim().replaceAll('\n', '\r\n')],
  ['CR', CLEAN.replaceAll('\n', '\r')],
  ['empty rows', `\n${CLEAN.replace('\n007', '\n,,\n\n007')},,\n`],
  ['a title', `Tickets, "all of them\nExported today\n\n${CLEAN}`],
  ['a title as wide as the table', `sep=;\nTickets;;\n;;\n${delimited(';')}`],
  ['other names', CLEAN.replace('ticket_id,author', 'Ticket ID,AUTHOR')],
  ['an empty last column', CLEAN.replace(/(subject|help"|1e3)\n/g, '$1,\n')],
  [
    'an underlined header and a count of rows',
    `${CLEAN.replace('\n', '\n---------,------,-------\n')}\n(2 rows affected)\n`,
  ],
  ['a second header', CLEAN.replace('\n007', '\n\ufeffticket_id,author,subject\n007')],
])('a file with %s gives the same messages', async (_, text) => {
  expect((await rowsOf(text)).map(({ line, ...message }) => message)).toEqual(MESSAGES);
  expect((await rowsOf(text, { topic: 'all' })).map(({ data }) => data)).toEqual(MESSAGES.map(({ data }) => data));
});

test('--header-line and --delimiter say what cannot be found', async () => {
  const text = 'a:b\n# id:note\n1:x, y\n';
  expect(await rowsOf(text, { topic: 'all', headerLine: 2, delimiter: ':' })).toMatchObject([
    { line: 3, data: { '#_id': '1', note: 'x, y' } },
  ]);
  await expect(rowsOf(text, { headerLine: 9 })).rejects.toMatchObject({ line: 9 });
});

test('a name in camel case is kept, and a repeated name is numbered', async () => {
  const [{ data }] = await rowsOf('Ticket ID,createdAt,Note,note,Note 2,Note\n1,a,b,c,d,e\n');
  expect(data).toEqual({ ticket_id: '1', createdAt: 'a', note: 'b', note_3: 'c', note_2: 'd', note_4: 'e' });
});

test("--quotes and --null read a database's dump", async () => {
  const mysql = '"ticket_id","by","text"\n1,\\N,"a \\"b\\", c\\\\\\\nd"\n';
  const flags = { publisher: 'by', quotes: 'backslash' };
  await expect(rowsOf(mysql)).rejects.toThrow('--quotes backslash');
  await expect(rowsOf(mysql, flags)).rejects.toThrow("--null '\\N'");
  expect(await rowsOf(mysql, { ...flags, null: '\\N' })).toEqual([
    { line: 2, topic: 'ticket.1', data: { ticket_id: '1', by: '', text: 'a "b", c\\\nd' } },
  ]);
  const unquoted = 'ticket_id\tby\ttext\n1\tNULL\t"Big" 27" screen\n';
  expect(await rowsOf(unquoted, { publisher: 'by', quotes: 'none', null: '' })).toMatchObject([
    { publisher: 'NULL', data: { text: '"Big" 27" screen' } },
  ]);
});

test('a cell is one escaped segment, and a name such as __proto__ is only a name', async () => {
  const [row] = await rowsOf('ticket_id,__proto__,createdAt\n$a.*,x, y \n', { keepNames: true });
  expect(row.topic).toBe('ticket.~24a~2E~2A');
  expect(JSON.stringify(row.data)).toBe('{"ticket_id":"$a.*","__proto__":"x","createdAt":" y "}');
});

test.each([
  [`Title\r\n${CLEAN.replaceAll('\n', '\r\n')}\r\n8,a,b,c\r\n`, 7, 'has 3 cells, and this row has 4'],
  [`${CLEAN}8,a\n`, 5, 'this row has 2'],
  [`${CLEAN}8,a,"open\n9,b,c\n`, 5, 'never closed'],
  [`${CLEAN}8,a,"5" nails"\n`, 5, 'stray quotation mark'],
  [`${CLEAN},a,b\n`, 5, '"ticket_id" is empty'],
  [Buffer.from(CLEAN, 'latin1'), 2, '--encoding windows-1252'],
  [`${CLEAN}NULL,a,b\n`, 5, "--null 'NULL'"],
  [`${CLEAN}1.23457E+15,a,b\n`, 5, 'A spreadsheet has rounded'],
  ['Title\nid,author\n1,a\n', 2, 'no column "ticket_id", only "id", "author"'],
  ['ticket_id,ticket_id\n1,2\n', 1, 'not the name of exactly one column'],
])('a mistake is named with its line: %#', async (text, line, problem) => {
  await expect(rowsOf(text)).rejects.toMatchObject({ line, message: expect.stringContaining(problem) });
});

test('the usual spellings of a time give the same moment', () => {
  const zoned = [
    '2025-03-25T14:30:00Z',
    '2025-03-25t15:30:00.000+01:00',
    '2025-03-25 09:30:00-05',
    '2025-03-25 20:00:00 +0530',
    '2025-03-25 14:30:00 UTC',
    '2025-03-25 14:30:00 +0000 UTC',
    '2025-03-25T15:30:00+01:00[Europe/Berlin]',
    '2025-03-25 10:30 America/New_York',
    '20250325T143000Z',
    'Tue, 25 Mar 2025 14:30:00 GMT',
    'Tue Mar 25 14:30:00 UTC 2025',
    'Tue Mar 25 2025 15:30:00 GMT+0100 (Central European Standard Time)',
    '1742913000',
    '1742913000.000',
    '1742913000000',
    '1742913000000000000',
  ];
  const local = [
    '2025-03-25 15:30',
    '2025/3/25 15:30:00',
    '25.03.2025 15:30',
    '3/25/2025 3:30\u202fPM',
    '3/25/25 3:30:00 p.m.',
    '25-Mar-25 15:30',
    'March 25th, 2025 at 3:30pm',
    '25 March 2025 15:30 CET',
    '20250325153000',
    '25.3.2025 15.30',
    '25-MAR-25 03.30.00.000000 PM',
    '25/03/2025 03:30 p. m.',
    '2025. 3. 25 오후 3:30:00',
    '2025/3/25 下午 03:30',
    '15:30 25.03.2025',
  ];
  for (const cell of zoned) expect(timesOf([cell]), cell).toEqual(['2025-03-25T14:30:00Z']);
  for (const cell of local)
    expect(timesOf([cell], { timeZone: 'Europe/Berlin' }), cell).toEqual(['2025-03-25T14:30:00Z']);
  const utc = { timeZone: 'UTC' };
  expect(timesOf(['2025-03-25', '2025-03-25 12:00:00,25 AM'], utc)).toEqual([
    '2025-03-25T00:00:00Z',
    '2025-03-25T00:00:00.250Z',
  ]);
  expect(timesOf(['45741.6041666667'], { ...utc, timeFormat: 'spreadsheet' })).toEqual(['2025-03-25T14:30:00Z']);
  expect(timesOf(['084/2025 1430'], { ...utc, timeFormat: 'ooo/yyyy HHmm' })).toEqual(['2025-03-25T14:30:00Z']);
});

test('an ambiguous time names the flag that settles it, unless another row does', () => {
  const utc = { timeZone: 'UTC' };
  const berlin = { timeZone: 'Europe/Berlin' };
  const naming = (flag: string, line: number) =>
    expect.objectContaining({ line, message: expect.stringContaining(flag) });
  expect(() => timesOf(['01/01/2025', '03/04/2025'], utc)).toThrow(naming('--date-order dmy', 3));
  expect(timesOf(['03/04/2025'], { ...utc, dateOrder: 'mdy' })).toEqual(['2025-03-04T00:00:00Z']);
  expect(timesOf(['03/04/2025', '25/04/2025'], utc)).toEqual(['2025-04-03T00:00:00Z', '2025-04-25T00:00:00Z']);
  expect(() => timesOf(['25/04/24'], utc)).toThrow(naming('--date-order ymd', 2));
  expect(() => timesOf(['25/04/2025', '04/25/2025'], utc)).toThrow('another order than "25/04/2025" on line 2');
  expect(() => timesOf(['25/04/2025'], { ...utc, dateOrder: 'mdy' })).toThrow('not a time with --date-order mdy');
  for (const cell of ['2025-03-04 10:00', '2025-03-04', '2025-03-04 10:00 IST', '25/04/2025']) {
    expect(() => timesOf([cell]), cell).toThrow('--time-zone');
  }
  expect(() => timesOf(['27.10.2024 02:30'], berlin)).toThrow(naming('--clock-change', 2));
  expect(() => timesOf(['2024-03-31 02:30'], berlin)).toThrow('skipped');
  expect(timesOf(['2024-10-27 02:30'], { ...berlin, clockChange: 'earlier' })).toEqual(['2024-10-27T00:30:00Z']);
  expect(timesOf(['2024-10-27 02:30'], { ...berlin, clockChange: 'later' })).toEqual(['2024-10-27T01:30:00Z']);
  for (const cell of [
    '2025-02-30',
    '2025-01-01 25:00',
    '2025-01-01 10:60',
    '2025-01-01 3:30 CH',
    '1.74291E+12',
    '45741',
    '42',
    'yesterday',
    '10:00',
  ]) {
    expect(() => timesOf([cell], utc), cell).toThrow('cannot be read as a time');
  }
  expect(() => timesOf(['2999-01-01'], utc)).toThrow('in the future');
});

test('import sorts the rows by time, and stores nothing of a file with a mistake', async () => {
  const cli = await startCli();
  const flags = [
    '--topic',
    'ticket.{id}',
    '--time',
    'at',
    '--message-key',
    'id',
    '--publisher',
    'by',
    '--time-zone',
    'UTC',
  ];
  const text = '\ufeffID;At;By\r\n1;05/04/2025;ana\r\n2;01/01/2025;\r\n1;03/04/2025;bo\r\n1;03/04/2025;cy\r\n';
  expect(await cli.fails('import', saved(text), ...flags)).toMatch(
    /Line 2 of .*--date-order dmy.*Nothing was imported/,
  );
  expect(await cli.fails('import', saved(text, 'a.csv'))).toMatch('needs --topic');
  expect(await cli.stored('ticket.2')).toEqual([]);

  const piped = await cli.pipe(gzipSync(text), 'import', ...flags, '--date-order', 'dmy');
  const stderr = 'Imported 4 messages. Columns were renamed to "id", "at", "by" (see --keep-names).\n';
  expect(piped).toMatchObject({ code: 0, stderr });
  expect(await cli.stored('ticket.1')).toMatchObject([
    { timestamp: Date.UTC(2025, 3, 3), key: '1', publisher: 'bo', data: { id: '1', at: '03/04/2025', by: 'bo' } },
    { timestamp: Date.UTC(2025, 3, 3), publisher: 'cy' },
    { timestamp: Date.UTC(2025, 3, 5), publisher: 'ana' },
  ]);
  const again = await cli.fails('import', saved(text), ...flags, '--date-order', 'dmy');
  expect(again).toMatch(/Line 4 of .*"ticket.1" already has a later message.*Nothing was imported/);
  expect(await cli.stored('ticket.2')).toHaveLength(1);

  // A byte order mark counts for more than the flag.
  for (const bytes of [Buffer.from('a;b\n\xfc;\x80\n', 'latin1'), Buffer.from('\ufeffa;b\nü;€\n')]) {
    await cli.pipe(bytes, 'import', '--topic', 'excel', '--encoding', 'windows-1252');
  }
  expect((await cli.stored('excel')).map(({ data }) => data)).toEqual(Array(2).fill({ a: 'ü', b: '€' }));
});

test('the examples in docs/history.md work as written', async () => {
  const { gateway } = await startCli();
  const page = readFileSync(new URL('../../../docs/history.md', import.meta.url), 'utf8');
  const blocks = (kind: string) =>
    [...page.matchAll(RegExp(`^\`\`\`${kind}\n(.*?)^\`\`\``, 'gms'))].map(([, text]) => text);
  const env = { NODE: process.execPath, MAIN, TOPICMUX_URL: gateway.url, TOPICMUX_KEY: gateway.adminKey };
  const script = ['topicmux() { "$NODE" "$MAIN" "$@"; }', ...blocks('sh')].join('\n');
  await promisify(execFile)('/bin/sh', ['-ec', script], { cwd: dirname(saved(blocks('csv')[0], 'tickets.csv')), env });
  expect((await gateway.http.get('/v1/topics/ticket.42/messages', { tenant: 'moved' })).body.messages).toMatchObject([
    { timestamp: Date.UTC(2025, 2, 4, 7), publisher: 'bo', data: { ticket_id: '42' } },
    { timestamp: Date.UTC(2025, 2, 25, 13, 30), publisher: 'ana' },
  ]);
});
