import { readFileSync } from 'node:fs';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { OVERLOADS } from '../../../../gateway/core/filter/compiler.js';
import { compileFilter } from '../../../../gateway/core/filter/filter.js';
import { VARIABLES } from '../../../../gateway/core/filter/variables.js';
import { sampleMessage } from '../../../support/sample-message.js';

/** True, false, or "failed". */
function outcome(source, data) {
  let failed = false;
  const matched = compileFilter(source, { filterBytes: 4096 })(sampleMessage(JSON.stringify(data)), () => {
    failed = true;
  });
  return failed ? 'failed' : matched;
}

describe('a filter follows CEL', () => {
  test.each([
    ['data == [1u, 2.0, "x"] && 2u in data && !(3 in data) && data[1u] == 2', [1, 2, 'x']],
    ['"b" in data && !("c" in data) && data != [1]', [1, 'b', null]],
    ['data != 5 && data != null && data != [] && !(data in [1, 2])', 'five'],
    ['{7: "a", 8u: "b"}[data] == "b" && !(data in {"8": 1}.map(k, dyn(k))) && {7: 1}.all(k, k + 1 == data)', 8],
    ['{"constructor": 1, "__proto__": 2}[data] == 2 && !(data in {"a": 1})', '__proto__'],
    ['has(data.items[0].n) && !has(data.items[1].n)', { items: [{ n: null }, {}] }],
    ['!has(data.user.email) && !has(data.name.first)', { user: null, name: 'Ana' }],
    ['bytes(data) == b"é" && size(b"é\\xe9") == 3 && b"a" < bytes(data) && string(b"é") == data', 'é'],
    [
      'size(data) == 4 && data.indexOf("b") == 2 && data.lastIndexOf("😀") == 3 && data.indexOf("😀", 2) == 3',
      'a😀b😀',
    ],
    ['data.substring(1, 3) == "😀b" && data.charAt(1) == "😀" && data.split("") == ["a", "😀", "b"]', 'a😀b'],
    ['data.split(",") == ["", "a", "", "b", ""] && data.split(",", 3) == ["", "a", ",b,"]', ',a,,b,'],
    ['data > "\\uffff"', '😀'],
    ['data.lowerAscii() == "École" && data.upperAscii() == "ÉCOLE"', 'ÉCole'],
    ['data.trim() == "\\ufeffa"', '\u0085 \ufeffa\n'],
    ['int(data) == -12 && double(data) == -12.0 && string(int(data)) == "-12"', '-012'],
    ['type(data) == double && int(data) == -2 && type(type(data)) == type', -2.9],
    ['data / 2 == -3 && data % 2 == -1 && data > -9223372036854775808', -7],
    ['data.all(n, [1, 2].exists(n, n == 2) && n == 5) && data.map(n, n > 1, n * 2) == [10]', [5]],
    ['data.exists(n, 4 / n == 2) && !data.all(n, 4 / n == 1)', [0, 2]],
    ['(data.missing || true) && !(data.missing && false) && data.flag == (1 < 2)', { flag: true }],
    ['duration(data) == duration("-1h") - duration("30m0.5s") && string(duration(data)) == "-5400.5s"', '-1.5h500ms'],
    ['duration(data).getMinutes() == 61 && duration(data).getMilliseconds() == 250', '1h1m1.25s'],
    ['duration(data) == duration("0") && duration("1ns") > duration(data)', '0s'],
  ])('%s holds for %j', (source, data) => {
    expect([outcome(source, data), outcome(`!(${source})`, data)]).toEqual([true, false]);
  });

  test.each([
    ['int(data) == 0', ['', ' 1', '0x10', '0b1', '1.0', '9223372036854775808', 1e19, null]],
    ['uint(data) == 0u', ['', '-1', -1, 2e19]],
    ['double(data) == 0.0', ['', ' ', '0x10', '1e999']],
    ['(-9223372036854775807 + data) / data == 0', [-1, -2, 0]],
    ['data.substring(2) == ""', ['😀', 5]],
    ['data[1] == 0', [[0], { 1: 0 }, 'ab']],
    ['data.exists_one(n, 4 / n == 2)', [[2, 0], 'ab']],
    ['duration(data) > duration("0")', ['', 's', '.s', '1', '1d', '1h 1m', '1h-1m', '3000000h']],
    ['timestamp(data) > timestamp(0)', ['2025-06-01', 'June 1, 2025 10:00:00', '2025-06-01T10:00:00.123456', 1.7e12]],
    ['timestamp(data) > timestamp(0)', ['2025-04-31T10:00:00Z', '2025-06-01T24:00:00Z', '2025-06-01T10:00:00+25:00']],
    ['timestamp(0).getHours(data) == 0', ['', 'Nowhere', '+2']],
  ])('%s cannot be evaluated for any of %j', (source, values) => {
    expect(values.map((data) => outcome(source, data))).toEqual(values.map(() => 'failed'));
  });
});

describe.each(['UTC', 'America/New_York', 'Asia/Kathmandu'])('on a machine in %s', (zone) => {
  afterEach(() => vi.unstubAllEnvs());

  test.each([
    ['string(t) == "2025-06-01T10:00:00.123456Z"', '2025-06-01T10:00:00.123456+00:00'],
    ['string(t) == "2025-06-01T17:00:00.123456789Z"', '2025-06-01T10:00:00.123456789-07:00'],
    ['t - timestamp("2025-06-01T10:00:00Z") == duration("1ns")', '2025-06-01T10:00:00.000000001Z'],
    ['duration("1s") + t > t && int(t) == -1 && t.getMilliseconds() == 999', '1969-12-31T23:59:59.9995Z'],
    // New York's clocks skip 02:30 on this day.
    ['t.getHours() == 2 && t.getHours("UTC") == 2 && t.getHours("Europe/Paris") == 3', '2025-03-09T02:30:00Z'],
    ['t.getHours("America/New_York") == 3 && t.getMinutes("Asia/Kathmandu") == 45', '2025-03-09T07:00:00Z'],
    ['t.getDayOfYear() == 151 && t.getDayOfYear("-00:30") == 150 && t.getHours("+02:00") == 2', '2025-06-01T00:00:00Z'],
    ['[t.getMonth(), t.getDate(), t.getDayOfMonth(), t.getDayOfWeek()] == [5, 1, 0, 0]', '2025-06-01T00:00:00Z'],
    ['t.getFullYear("UTC") == 50 && t.getDayOfYear() == 31', '0050-02-01T00:00:00Z'],
  ])('%s holds for %s', (source, time) => {
    vi.stubEnv('TZ', zone);
    expect(outcome(`cel.bind(t, timestamp(data), ${source})`, time)).toBe(true);
  });
});

describe('the page on filters', () => {
  const page = readFileSync(new URL('../../../../docs/filters.md', import.meta.url), 'utf8');

  test('lists every variable and function', () => {
    const functions = OVERLOADS.filter(({ name }) => /^(?!in$)\.?\w/.test(name)).map(({ name }) => `${name}(`);
    const variables = [...VARIABLES.keys()].map((name) => `\`${name}\``);
    expect([...functions, ...variables].filter((name) => !page.includes(name))).toEqual([]);
  });

  test('has examples that are accepted', () => {
    const examples = /```cel\n(.*?)\n```/s.exec(page)[1].split('\n');
    for (const source of examples) expect(outcome(source, {})).not.toBe(true);
  });
});
