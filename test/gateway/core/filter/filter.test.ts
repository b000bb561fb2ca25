import { Environment } from '@marcbachmann/cel-js';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { compileFilter, storedFilter } from '../../../../gateway/core/filter/filter.js';
import { Format } from '../../../../storage/api/message.js';
import { sampleMessage } from '../../../support/sample-message.js';

const LIMITS = { filterBytes: 4096 };
const matches = (source, message) => compileFilter(source, LIMITS)(message);

const order = sampleMessage(
  `{"id": 9007199254740993, "amount": 60, "price": 1.10, "whole": 4.0, "tiny": 1e-12, "none": null, "name": "Zoë 😀",
    "tags": ["a", "b"], "items": [{"n": 1}, {"n": 2.5}, {}], "empty": [], "constructor": {"__proto__": 1}}`,
  { key: 'ana', headers: { type: 'paid', 'x-trace': 't1', constructor: 'c' } },
);

describe('a filter', () => {
  test.each([
    'headers.type == "paid" && data.amount * 2 > 100',
    'data.id == 9007199254740993 && data.id != 9007199254740992 && data.id - 1 == 9007199254740992',
    'data.price * 10 == 11 && 2 * data.price > 2 && data.amount + 0.5 == 60.5 && data.amount == 60.0',
    'data.whole / 8 == 0.5 && data.amount / 7 == 8 && data.amount % 7 == 4 && -data.amount < 0',
    'offset == 3.0 && offset in [1, 3] && timestamp >= 1700000000000 && size(data.tags) != 2.5',
    'data.tiny > 0.0000000000001 && data.tiny == 1e-12',
    'topic == "orders.7" && topic.startsWith("orders.") && topic.split(".")[1] == "7"',
    'key == "ana" && publisher == null && key != null && publisher != "bo"',
    'headers["x-trace"] == "t1" && "type" in headers && !has(headers.other) && headers.constructor == "c"',
    'data.name == "Zoë 😀" && data.name.size() == 5 && data.name.contains("ë") && \'"\\n\' == "\\"\\n"',
    'data.none == null && has(data.none) && !has(data.missing) && data.tags == ["a", "b"]',
    'data.items.exists(item, item.n > 2) && data.empty.all(x, false) && data.tags.exists_one(t, t == "b")',
    'data.tags.map(t, t + "!").filter(t, t != "a!").join(",") == "b!" && data.tags.map(t, t == "a", 1) == [1]',
    'data.tags.exists(t, data.tags.exists(u, t.contains(u) && u.contains(t)))',
    'data.missing == 1 || data.amount == 60',
    '(data.amount > 1 ? "big" : "small") == "big" && (1 + 2) * 3 == 9 && 10 - (4 - 1) == 7',
    'topic.matches("^orders\\\\.\\\\d+$") && matches(key, r"(?i)^AN\\w$") && !key.matches("b")',
    'data["constructor"]["__proto__"] == 1 && {"a": 1}["a"] == 1 && b"a" == bytes("a") && 1u < 2u',
    'timestamp(timestamp / 1000) + duration("1h") > timestamp("2023-11-14T23:00:00Z")',
    'timestamp(timestamp / 1000).getHours("Asia/Tokyo") == 7 && cel.bind(n, data.amount, n + n) == 120',
    `${Array.from({ length: 150 }, (_, n) => `key == "k${n}"`).join(' || ')} || key == "ana"`,
  ])('matches by %s', (source) => {
    expect(matches(source, order)).toBe(true);
    expect(matches(`!(${source})`, order)).toBe(false);
  });

  test.each([
    'data.missing == 1',
    'data.name > 1',
    'data.amount / 0 == 1',
    'headers.other == "x"',
    'data.tags[5] == 1',
  ])('does not match, negated or not, where %s cannot be evaluated', (source) => {
    expect([matches(source, order), matches(`!(${source})`, order)]).toEqual([false, false]);
  });

  test.each([
    ['data.amount == 60', true, 0],
    ['data.amount == 61', false, 0],
    ['data.missing == 1', false, 1],
    ['data.amount', false, 1],
  ])('tells a failure from a mismatch: %s', (source, matched, failures) => {
    let count = 0;
    expect([compileFilter(source, LIMITS)(order, () => count++), count]).toEqual([matched, failures]);
  });

  test('needs true, not a truthy value', () => {
    expect(matches('data.amount', order)).toBe(false);
    expect(matches('data == null', sampleMessage(' null '))).toBe(true);
  });

  test.each([Format.Text, Format.Bytes])('sees data in any payload that is JSON, of format %i too', (format) => {
    const matching = (payload) => matches('data.a == 1 || !has(data.a)', sampleMessage(payload, { format }));
    expect(['{"a":1}', '\ufeff {"a": 1}\n'].map(matching)).toEqual([true, true]);
    const broken = ['', 'a=1', '{"a":1', '{"a":1} x', Buffer.from('{"\xff":1}', 'latin1'), '['.repeat(5000)];
    expect(broken.filter(matching)).toEqual([]);
    expect(matches('data.a == 1 || offset == 3', sampleMessage('a=1', { format }))).toBe(true);
  });

  test('that a group has stored is not refused for a part that always fails, and matches by the rest', () => {
    const filter = storedFilter('timestamp(timestamp) > timestamp("2020-01-01") || key == "ana"');
    let failures = 0;
    expect([order, sampleMessage('1')].map((message) => filter(message, () => failures++))).toEqual([true, false]);
    expect(failures).toBe(1);
  });

  test.each([
    ['', 'empty'],
    ['data.a ==', 'Unexpected'],
    ['header.type == "x"', 'in "header", there is no variable'],
    ['topic > 5', 'no such overload'],
    ['offset + 1', 'true or false'],
    ['topic.nothing()', 'nothing'],
    ['topic.matches("(")', 'missing closing )'],
    ['topic.matches("(a)\\\\1")', 'escape'],
    ['topic.matches(key)', 'string in quotes'],
    ['topic.matches("(abcdefgh){1000}")', 'too large'],
    ['timestamp(data.at) > timestamp("2020-01-01")', 'a date, a time and an offset'],
    ['timestamp(data.at) > timestamp("2021-02-29T00:00:00Z")', 'no such date'],
    ['data.all(d, duration(d) > duration("7" + "d"))', 'the units h, m, s'],
    ['timestamp(timestamp) > timestamp(0)', 'timestamp(timestamp / 1000)'],
    ['timestamp(data.at).getHours("Mars/Olympus") == 1', 'a time zone is'],
    ['timestamp(data.at).getHours("+0200") == 1', 'a time zone is'],
    ['data.at > timestamp("2020-01-01T00:00:00Z")', 'timestamp() converts'],
    ['data.at.getHours() == 1', 'no such overload'],
    ['data.name.startsWith(1)', 'no such overload'],
    ['key > 5', '(null or string, int)'],
    ['headers.count > 5', '(string, int)'],
    ['headers.count == 5', 'never equal'],
    ['headers.count in [1, 2]', 'never equal'],
    ['headers.exists(name, name == 1)', 'never equal'],
    ['key.name == "a"', 'a map is needed'],
    ['topic.all(c, true)', 'a list or a map is needed'],
    ['data.tags.exists(t, size(t))', 'true or false'],
    ['has(data["a"])', 'takes a field'],
    ['offset / 0 == 1', 'divides by zero'],
    ['data.n % (2 - 2) == 1', 'divides by zero'],
    ['data.tags[-1] == "a"', 'whole number from 0'],
    ['topic.substring(-1) == "a"', 'outside the string'],
    ['topic.substring(3, 1) == "a"', 'before its start'],
    ['data.n == int("1.5")', 'not an integer'],
    ['data.n == 9223372036854775808', 'out of range'],
    ['data.n in {1: "a", 1u: "b"}', 'same key twice'],
    ['data.a == data.b in [true]', 'parentheses'],
    [`${'('.repeat(500)}true${')'.repeat(500)}`, 'maxDepth'],
    [`${'!'.repeat(4000)}true`, ''],
    [`${'1+'.repeat(2000)}1 == 2`, ''],
  ])('is refused for %.40j', (source, cause) => {
    expect(() => compileFilter(source, LIMITS)).toThrow(
      expect.objectContaining({ code: 'invalid_filter', message: expect.stringContaining(cause) }),
    );
  });

  test('is compiled again after others have pushed its program out of memory only if that is large', () => {
    const filters = ['key.matches("^an")', 'key.matches("^an.{0,200}")'].map((source) => compileFilter(source, LIMITS));
    for (const filter of filters) filter(order);
    for (let n = 0; n < 100; n++)
      compileFilter(`offset in [${'0,'.repeat(900)}${n}] || offset in [${'0,'.repeat(900)}0]`, LIMITS);
    const parse = vi.spyOn(Environment.prototype, 'parse');
    onTestFinished(() => parse.mockRestore());
    for (const [compilations, filter] of filters.entries()) {
      expect([filter(order), filter(sampleMessage('1', { key: 'bo' }))]).toEqual([true, false]);
      expect(parse).toHaveBeenCalledTimes(compilations);
    }
  });

  test('past the size limit is too_large', () => {
    const source = `key == "${'é'.repeat(2050)}"`;
    expect(() => compileFilter(source, LIMITS)).toThrow(expect.objectContaining({ code: 'too_large' }));
  });
});

// Unbounded, each of these would run for minutes or exhaust the heap, and so fail by the test's own time-out.
describe('the work of a filter is bounded', () => {
  const large = sampleMessage(
    JSON.stringify({ list: Array(3000).fill(1), text: 'a'.repeat(500_000), digits: '1'.repeat(50_000) }),
  );
  const doubling = (start) => `cel.bind(a, ${start}, ${'cel.bind(a, a + a, '.repeat(30)}size(a) > 0${')'.repeat(31)}`;

  test.each([
    'data.list.all(a, data.list.all(b, data.list.all(c, true)))',
    'data.list.exists(a, data.list.exists(b, data.list.exists(c, c.missing))) || true',
    'data.list.all(a, data.list.all(b, !(2 in data.list)))',
    'data.list.all(a, size(data.text) > 0)',
    'data.text.lastIndexOf(data.text.substring(250000) + "b") < 0',
    'size(data.text.split("").join(data.text)) > 0',
    'data.list.all(a, !data.text.matches("b"))',
    'duration(data.digits) > duration("1s")',
    'data.list.all(a, timestamp(a).getHours("Europe/Paris") >= 0)',
    'data.list.all(a, data.list == data.list)',
    `size(("${'a'.repeat(1000)}".split("").join("${'b'.repeat(1000)}")).split("").join(data.text)) > 0`,
    doubling('data.list'),
    doubling('data.text'),
    `[[1]]${'.map(a, [a, a])'.repeat(40)} == [[1]]${'.map(a, [a, a])'.repeat(40)}`,
  ])('%.90s does not match', (source) => {
    expect(matches(source, large)).toBe(false);
  });

  test('the bound falls at the same element, whatever ran before and whatever is cached', () => {
    const source = 'data.all(n, timestamp(n).getHours("America/Lima") >= 0)';
    const firstTooLong = () => {
      let [low, high] = [0, 1024];
      while (low < high) {
        const length = (low + high) >> 1;
        if (matches(source, sampleMessage(JSON.stringify(Array(length).fill(0))))) low = length + 1;
        else high = length;
      }
      return low;
    };
    const cold = firstTooLong();
    expect(cold).toBeGreaterThan(100);
    expect(cold).toBeLessThan(1024);
    expect(matches('data.list.all(a, data.list == data.list)', large)).toBe(false);
    expect(firstTooLong()).toBe(cold);
  });

  test('a pattern that makes a backtracking engine explode is answered', () => {
    const message = sampleMessage(JSON.stringify(`${'a'.repeat(5000)}!`));
    expect(matches('!data.matches("^(a+)+$")', message)).toBe(true);
  });

  test('a short regular expression searches the whole of the largest payload', () => {
    const message = sampleMessage(JSON.stringify({ log: `${'all is well. '.repeat(80_000)}Fatal` }));
    expect(matches('data.log.matches("(?i)error|fatal")', message)).toBe(true);
  });

  test('ordinary work on a large message fits, each time afresh', () => {
    const source = 'data.list.all(n, n == 1) && !data.text.contains("needle") && size(data.list) == 3000';
    for (let round = 0; round < 20; round++) expect(matches(source, large)).toBe(true);
  });
});
