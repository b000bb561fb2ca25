/** Timestamps and durations, exact to the nanosecond. Nothing here reads the machine's clock or its time zone. */
import { LRUCache } from 'lru-cache';
import { spend } from '../meter.js';
import { DURATION, INT, MILLISECONDS_TYPE, STRING, TIMESTAMP } from '../types.js';
import { duration, fail, type Tagged, timestamp } from '../values.js';
import { same } from './conversions.js';
import { type Argument, type Overload, overload } from './overload.js';

const MILLISECOND_NS = 1_000_000n;
const SECOND_NS = 1000n * MILLISECOND_NS;
const MINUTE_NS = 60n * SECOND_NS;
const HOUR_NS = 60n * MINUTE_NS;
const DAY_MS = 86_400_000;
const UNITS_NS: Record<string, bigint> = {
  h: HOUR_NS,
  m: MINUTE_NS,
  s: SECOND_NS,
  ms: MILLISECOND_NS,
  us: 1000n,
  '\u00b5s': 1000n,
  '\u03bcs': 1000n,
  ns: 1n,
};

const RFC_3339 = /^(\d{4}-\d\d-(\d\d)T\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[+-]\d\d:\d\d)$/i;
const UTC_OFFSET = /^([+-]?)([01]\d|2[0-3]):([0-5]\d)(?::(\d\d))?$/;
const DURATION_PART = /(?=\.?\d)(\d*)(?:\.(\d*))?(ns|[u\u00b5\u03bcm]?s|m|h)/gy;
const MAX_TEXT_CHARACTERS = 64;
/** The steps charged for parsing or formatting a time, or one part of a duration. */
const TEXT_STEPS = 40;
const NAMED_ZONE_STEPS = 4000;

const NOT_A_TIME = 'a timestamp needs a date, a time and an offset, as in "2025-06-01T10:00:00Z"';
const NOT_A_DURATION = 'a duration is made of the units h, m, s, ms, us and ns, as in "1h30m"';
const NOT_A_ZONE = 'a time zone is a name such as "Europe/Paris", or an offset such as "+02:00"';

function parseOffsetMs(text: string): number | undefined {
  const match = UTC_OFFSET.exec(text);
  if (!match) return undefined;
  const [, sign, hours, minutes, seconds = '0'] = match;
  return (sign === '-' ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}

function parseTimestamp(text: string): Tagged {
  spend(TEXT_STEPS);
  const [, dateAndTime, day, fraction = '', offset] = RFC_3339.exec(text) ?? fail(NOT_A_TIME);
  const offsetMs = offset.length === 1 ? 0 : parseOffsetMs(offset);
  const date = new Date(`${dateAndTime.toUpperCase()}Z`);
  // `Date` takes February 30 and 24:00, and moves them to a later day.
  if (date.getUTCDate() !== Number(day) || offsetMs === undefined) fail('there is no such date, time or offset');
  return timestamp(BigInt(date.getTime() - offsetMs) * MILLISECOND_NS + BigInt(fraction.slice(0, 9).padEnd(9, '0')));
}

function parseDuration(text: string): Tagged {
  if (text.length > MAX_TEXT_CHARACTERS) fail(NOT_A_DURATION);
  const parts = text.replace(/^[+-]/, '');
  if (parts === '0') return duration(0n);
  let nanoseconds = 0n;
  let read = 0;
  for (const [part, whole, fraction = '', unit] of parts.matchAll(DURATION_PART)) {
    spend(TEXT_STEPS);
    nanoseconds += (BigInt(whole + fraction) * UNITS_NS[unit]) / 10n ** BigInt(fraction.length);
    read += part.length;
  }
  if (read === 0 || read < parts.length) fail(NOT_A_DURATION);
  return duration(text[0] === '-' ? -nanoseconds : nanoseconds);
}

/** Rounds down, where `/` would round a time before 1970 up. */
function floorDivide(value: bigint, unit: bigint): bigint {
  return value / unit - (value % unit < 0n ? 1n : 0n);
}

function formatFraction(nanoseconds: bigint): string {
  return `.${String(nanoseconds).padStart(9, '0')}`.replace(/\.?0*$/, '');
}

function formatTimestamp({ value }: Tagged): string {
  spend(TEXT_STEPS);
  const seconds = floorDivide(value, SECOND_NS);
  return `${new Date(Number(seconds) * 1000).toISOString().slice(0, 19)}${formatFraction(value - seconds * SECOND_NS)}Z`;
}

function formatDuration({ value }: Tagged): string {
  spend(TEXT_STEPS);
  const length = value < 0n ? -value : value;
  return `${value < 0n ? '-' : ''}${length / SECOND_NS}${formatFraction(length % SECOND_NS)}s`;
}

const zoneFormats = new LRUCache<string, Intl.DateTimeFormat>({
  max: 64,
  memoMethod(timeZone) {
    // Newer versions of Node also take offsets here, in forms that CEL does not have.
    if (timeZone.length > MAX_TEXT_CHARACTERS || !/^[a-z]/i.test(timeZone)) fail(NOT_A_ZONE);
    try {
      return new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
    } catch {
      return fail(NOT_A_ZONE);
    }
  },
});

function zoneOffsetMs(zone: string, atMs: number): number {
  const fixedMs = parseOffsetMs(zone);
  if (fixedMs !== undefined) return fixedMs;
  spend(NAMED_ZONE_STEPS);
  // The text ends like "GMT+05:30", or in "GMT" alone.
  return parseOffsetMs(zoneFormats.memo(zone).format(atMs).split('GMT')[1]) ?? 0;
}

function checkZone(_time: Argument, { constant }: Argument): void {
  if (typeof constant === 'string' && parseOffsetMs(constant) === undefined) zoneFormats.memo(constant);
}

/** `read` gets a date whose UTC fields are what a clock in the zone shows. */
function calendarField(name: string, read: (date: Date) => number): Overload[] {
  const run = ({ value }: Tagged, zone?: string): bigint => {
    spend(TEXT_STEPS / 4);
    const atMs = Number(floorDivide(value, MILLISECOND_NS));
    return BigInt(read(new Date(zone === undefined ? atMs : atMs + zoneOffsetMs(zone, atMs))));
  };
  return [overload(name, [TIMESTAMP], INT, run), overload(name, [TIMESTAMP, STRING], INT, run, checkZone)];
}

function checkSeconds({ type }: Argument): void {
  if (type === MILLISECONDS_TYPE) fail('the variable is in milliseconds, so write timestamp(timestamp / 1000)');
}

export const TIME_FUNCTIONS: Overload[] = [
  overload('timestamp', [STRING], TIMESTAMP, parseTimestamp),
  overload('timestamp', [INT], TIMESTAMP, (seconds: bigint) => timestamp(seconds * SECOND_NS), checkSeconds),
  overload('timestamp', [TIMESTAMP], TIMESTAMP, same),
  overload('duration', [STRING], DURATION, parseDuration),
  overload('duration', [DURATION], DURATION, same),
  overload('int', [TIMESTAMP], INT, ({ value }: Tagged) => floorDivide(value, SECOND_NS)),
  overload('string', [TIMESTAMP], STRING, formatTimestamp),
  overload('string', [DURATION], STRING, formatDuration),

  overload('+', [TIMESTAMP, DURATION], TIMESTAMP, (a: Tagged, b: Tagged) => timestamp(a.value + b.value)),
  overload('+', [DURATION, TIMESTAMP], TIMESTAMP, (a: Tagged, b: Tagged) => timestamp(a.value + b.value)),
  overload('+', [DURATION, DURATION], DURATION, (a: Tagged, b: Tagged) => duration(a.value + b.value)),
  overload('-', [TIMESTAMP, DURATION], TIMESTAMP, (a: Tagged, b: Tagged) => timestamp(a.value - b.value)),
  overload('-', [TIMESTAMP, TIMESTAMP], DURATION, (a: Tagged, b: Tagged) => duration(a.value - b.value)),
  overload('-', [DURATION, DURATION], DURATION, (a: Tagged, b: Tagged) => duration(a.value - b.value)),

  ...calendarField('.getFullYear', (date) => date.getUTCFullYear()),
  ...calendarField('.getMonth', (date) => date.getUTCMonth()),
  ...calendarField('.getDate', (date) => date.getUTCDate()),
  ...calendarField('.getDayOfMonth', (date) => date.getUTCDate() - 1),
  ...calendarField('.getDayOfWeek', (date) => date.getUTCDay()),
  ...calendarField('.getDayOfYear', (date) => (date.getTime() - new Date(date).setUTCMonth(0, 1)) / DAY_MS),
  ...calendarField('.getHours', (date) => date.getUTCHours()),
  ...calendarField('.getMinutes', (date) => date.getUTCMinutes()),
  ...calendarField('.getSeconds', (date) => date.getUTCSeconds()),
  ...calendarField('.getMilliseconds', (date) => date.getUTCMilliseconds()),
  overload('.getHours', [DURATION], INT, ({ value }: Tagged) => value / HOUR_NS),
  overload('.getMinutes', [DURATION], INT, ({ value }: Tagged) => value / MINUTE_NS),
  overload('.getSeconds', [DURATION], INT, ({ value }: Tagged) => value / SECOND_NS),
  overload('.getMilliseconds', [DURATION], INT, ({ value }: Tagged) => (value % SECOND_NS) / MILLISECOND_NS),
];
