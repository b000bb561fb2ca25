import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDuration, formatSize, parseDuration, parseSize } from '../../../gateway/codec/units.js';
import { resolveConfig } from '../../../gateway/server/config/config.js';
import { flagOf, SETTING_NAMES, SETTINGS } from '../../../gateway/server/config/settings.js';
import { DEFAULT_STORE_SETTINGS } from '../../../storage/api/settings.js';

test('durations and sizes are read as people write them', () => {
  const durations = ['500ms', '30s', '5m', '24h', '7d', '1.5h', ' 2 S\r\n', '\ufeff1H', '0'];
  expect(durations.map((text) => parseDuration(text, 'x'))).toEqual([
    500, 30_000, 300_000, 86_400_000, 604_800_000, 5_400_000, 2000, 3_600_000, 0,
  ]);
  const sizes = ['512KiB', '10MB', '1.5 gib', '42', 42, '7B'];
  expect(sizes.map((text) => parseSize(text, 'x'))).toEqual([524_288, 10_000_000, 1_610_612_736, 42, 42, 7]);
});

test.each(['30', '', '5M', '1y', '-1s', '1e3s', '0.5ms', '1h30m', '999999999d'])(
  'the duration %j is refused',
  (text) => {
    expect(() => parseDuration(text, 'idleTtl')).toThrow(/^idleTtl must be/);
  },
);

test.each(['', '10M', '1.5', '-1', '9007199254740993', 'MB'])('the size %j is refused', (text) => {
  expect(() => parseSize(text, 'maxBytes')).toThrow(/^maxBytes must be a size/);
});

test('a duration or a size that is shown can be sent back unchanged', () => {
  const amounts = fc.tuple(fc.nat(100_000), fc.constantFrom(1, 1000, 1024, 60_000, 2 ** 20, 86_400_000));
  const property = fc.property(amounts, ([count, unit]) => {
    expect(parseDuration(formatDuration(count * unit), 'x')).toBe(count * unit);
    expect(parseSize(formatSize(count * unit), 'x')).toBe(count * unit);
  });
  fc.assert(property, { seed: 1 });
});

test('any text is refused as a duration or a size, or is a whole amount that is not negative', () => {
  const number = fc.constantFrom('', '0', '7', '1.5', '.5', '1.', '-1', '1e3', '0x10', '1,000', 'NaN', '9'.repeat(20));
  const unit = fc.constantFrom('', 'ms', ' s', 'M', 'D ', 'KiB', 'mb', 'constructor', '__proto__');
  const spelled = fc.tuple(number, unit).map((parts) => parts.join(''));
  const text = fc.oneof(spelled, fc.string({ unit: 'binary' }));
  const property = fc.property(text, fc.constantFrom(parseDuration, parseSize), (given, parse) => {
    let amount: number;
    try {
      amount = parse(given, 'x');
    } catch (error) {
      return void expect(error.code).toBe('invalid_request');
    }
    expect([Number.isSafeInteger(amount), amount >= 0, /^\s*[\d.]/.test(given)]).toEqual([true, true, true]);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

test("the defaults listen on loopback and are the store's own", () => {
  expect(resolveConfig({})).toMatchObject({ host: '127.0.0.1', port: 4884, store: DEFAULT_STORE_SETTINGS });
});

test('lists, windows and switches are normalised', () => {
  const config = resolveConfig({
    adminKey: ' old , new\r\n',
    corsOrigins: 'https://App.Example.com:443/, http://localhost:5173',
    compactionWindow: '22:30-4:00',
    allowDelete: 'FALSE',
  });
  expect(config).toMatchObject({
    adminKeys: ['old', 'new'],
    corsOrigins: ['https://app.example.com', 'http://localhost:5173'],
    allowDelete: false,
    store: { compactionWindow: { startMinute: 1350, endMinute: 240 } },
  });
});

test.each([
  [{ segmentSise: '1MiB' }, /"segmentSise" is not an option/],
  [{ partitions: 65 }, /partitions must be a whole number from 1 to 64/],
  [{ port: '80x' }, /port must be a whole number/],
  [{ eraseWithin: 1000 }, /eraseWithin must be a duration with its unit/],
  [{ allowDelete: 'flase' }, /allowDelete must be true or false/],
  [{ corsOrigins: 'example.com' }, /corsOrigins must be/],
  [{ compactionWindow: '25:00-26:00' }, /compactionWindow must be/],
  [{ tlsCert: 'cert.pem' }, /tlsCert and tlsKey together/],
  [{ adminKey: '' }, /adminKey must be one or more keys/],
  [{ adminKey: 'same', metricsKey: 'same' }, /must differ/],
])('%j is refused by name', (options, message) => {
  expect(() => resolveConfig(options)).toThrow(message);
});

test('an error about a key does not show it', () => {
  expect(() => resolveConfig({ adminKey: 'hunter2 with spaces' })).toThrow(/^adminKey must be(?!.*hunter2)/);
});

test('the manual lists every flag with its default', () => {
  // Tables may be padded.
  const manual = readFileSync(new URL('../../../docs/configuration.md', import.meta.url), 'utf8').replace(/ +/g, ' ');
  for (const name of SETTING_NAMES) {
    const { fallback } = SETTINGS[name];
    expect(manual).toContain(`| \`${flagOf(name)}\` |${fallback === undefined ? '' : ` \`${fallback}\` |`}`);
  }
});
