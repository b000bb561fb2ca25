/**
 * Reads the times in a column. It never guesses: a time with no zone needs a flag, and a date such as 03/04/2025 is
 * read in each order that fits, so that the caller can see which order fits the whole column.
 */
import { DateTime, FixedOffsetZone, Info, type Zone } from 'luxon';
import { quote } from '../../../sdk/protocol/errors.js';
import { UsageError } from '../client/usage.js';
import { type CsvOptions, DATE_ORDERS, type DateOrder } from './options.js';

/** Milliseconds since 1970; or, where the order of day and month matters, what each possible order makes of it. */
export type Reading = number | Partial<Record<DateOrder, number | UsageError>>;

type Day = [year: number, month: number, day: number];

/**
 * The time of day and its zone, wherever they stand in the text. What is left is the date. Not every word
 * counts as a zone, since it may be a language's PM.
 */
const CLOCK =
  /(?:T|^|[\s,_]+(?:at )?)(?<hour>\d\d?)(?::(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?|(?= ?[ap]m\b))(?: ?(?<half>[ap])(?:\. ?)?m\b\.?)? ?(?:(?<zone>(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?|[a-z]+\/[\w/+-]+|(?:[a-z]{0,4}[tz]|UTC|MSK|WIB|WITA)(?=$| \d{4}$))(?: [a-z]{3,5}$)?)?(?: ?\(.*\)$|\[.*\]$)?/i;
/** Finnish, Danish and Oracle write 14.30.00 after the date. */
const DOTTED_CLOCK = /^([^:]*\d\.? \d\d?)\.(\d\d)(?:\.(\d\d))?(?=[^:]*$)(?!\d)/;
/** Korean, Chinese and Japanese name the half of the day before the time. */
const HALF_FIRST = /(?:(오전|上午|午前)|오후|下午|午後) ?([\d:]+)/;
const COMPACT = /^((?:19|20)\d\d)(\d\d)(\d\d)(?:[T ]?(\d\d)(\d\d)(\d\d)(?=$|[.,Z+-])|$)/;
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? /i;
const MONTHS = Info.months('long', { locale: 'en' }).map((name) => name.toLowerCase());
const MAX_OFFSETS = 2 ** 15;
const DAY_MS = 86_400_000;
/** A spreadsheet counts days from the end of 1899. */
const SPREADSHEET_DAYS_AT_1970 = 25_569;
/** By the digits of a count since 1970: how many of them are below a millisecond. Each length fits one unit. */
const DIGITS_BELOW_MS: Record<number, number> = { 9: -3, 10: -3, 12: 0, 13: 0, 15: 3, 16: 3, 18: 6, 19: 6 };

export class TimeReader {
  readonly #options: CsvOptions;
  readonly #zone: Zone | undefined;
  /** By zone and day. It is emptied when it is full. */
  readonly #offsets = new Map<string, number>();

  constructor(options: CsvOptions) {
    this.#options = options;
    if (options.timeZone === undefined) return;
    this.#zone = zoneOf(options.timeZone);
    if (this.#zone) return;
    throw new UsageError(`--time-zone must be such as UTC, Europe/Berlin or +01:00, not ${quote(options.timeZone)}.`);
  }

  read(cell: string): Reading {
    const text = cell.replace(/\s+/g, ' ').replace(/^'/, '');
    const { timeFormat } = this.#options;
    if (timeFormat !== undefined) return this.#formatted(text, timeFormat);
    const [, whole, fraction = ''] = /^(\d+)(?:[.,](\d+))?$/.exec(text) ?? [];
    const below = DIGITS_BELOW_MS[whole?.length];
    if (below !== undefined) return Number(`${whole}${fraction}000`.slice(0, whole.length - below));
    const spread = text.replace(COMPACT, (_, year, month, day, hour = '00', minute = '00', second = '00') => {
      return `${year}-${month}-${day} ${hour}:${minute}:${second}`;
    });
    const usual = spread
      .replace(DOTTED_CLOCK, (_, start, minute, second = '00') => `${start}:${minute}:${second}`)
      .replace(HALF_FIRST, (_, morning, clock) => `${clock} ${morning ? 'AM' : 'PM'}`);
    return this.#written(usual, text);
  }

  #formatted(text: string, format: string): number {
    const number = /^\d+([.,]\d+)?$/.test(text) ? Number(text.replace(',', '.')) : Number.NaN;
    const unitMs = { seconds: 1000, milliseconds: 1, spreadsheet: DAY_MS }[format];
    const misfit = (): UsageError => new UsageError(`${quote(text)} does not fit --time-format ${quote(format)}.`);
    if (unitMs === undefined) {
      const time = DateTime.fromFormat(text, format, { zone: 'utc', setZone: true, locale: 'en' });
      if (!time.isValid) throw misfit();
      return /[zZ]/.test(format.replace(/'.*?'/g, ''))
        ? time.toMillis()
        : this.#inZone(time.toMillis(), this.#zone, text);
    }
    if (Number.isNaN(number)) throw misfit();
    if (unitMs !== DAY_MS) return Math.round(number * unitMs);
    const seconds = Math.round(((number - SPREADSHEET_DAYS_AT_1970) * DAY_MS) / 1000);
    return this.#inZone(DateTime.fromSeconds(seconds).toMillis(), this.#zone, text);
  }

  #written(text: string, cell: string): Reading {
    const clock = CLOCK.exec(text);
    const { hour = '0', minute = '0', second = '0', fraction = '', half, zone: named } = clock?.groups ?? {};
    if (half && !(+hour >= 1 && +hour <= 12)) throw unreadable(cell);
    const hours = half ? (+hour % 12) + (/p/i.test(half) ? 12 : 0) : +hour;
    const zone = (named && zoneOf(named)) || this.#zone;
    const clockMs = ((hours * 60 + +minute) * 60 + +second) * 1000 + +`${fraction}000`.slice(0, 3);
    // 24:00 is the end of the day.
    if (clockMs > DAY_MS || +minute > 59 || +second > 59) throw unreadable(cell);
    const days = daysOf((clock ? text.replace(clock[0], ' ') : text).trim().replace(WEEKDAY, ''));
    if (Array.isArray(days)) return this.#inZone(startOf(days) + clockMs, zone, cell);

    const { dateOrder } = this.#options;
    const reading: Reading = {};
    for (const order of dateOrder ? [dateOrder] : DATE_ORDERS) {
      const dayMs = days[order] ? startOf(days[order]) : Number.NaN;
      if (Number.isNaN(dayMs)) continue;
      try {
        reading[order] = this.#inZone(dayMs + clockMs, zone, cell);
      } catch (error) {
        if (!zone) throw error;
        reading[order] = error as UsageError;
      }
    }
    if (Object.keys(reading).length > 0) return reading;
    if (!dateOrder || !days[dateOrder]) throw unreadable(cell);
    throw new UsageError(`${quote(cell)} is not a time with --date-order ${dateOrder}.`);
  }

  /** The moment at which the clocks of `zone` show what those of UTC show at `shownMs`. */
  #inZone(shownMs: number, zone: Zone | undefined, cell: string): number {
    if (Number.isNaN(shownMs)) throw unreadable(cell);
    if (!zone) {
      const advice = 'Say which zone it is in, such as --time-zone UTC or --time-zone Europe/Berlin';
      throw new UsageError(
        `${quote(cell)} has no time zone, or only an abbreviation that may mean several. ${advice}.`,
      );
    }
    if (zone.isUniversal) return shownMs - zone.offset(shownMs) * 60_000;
    const day = Math.floor(shownMs / DAY_MS);
    const [one, other] = [day - 1, day + 2].map((near) => shownMs - this.#offsetOn(zone, near) * 60_000);
    if (one === other) return one;
    const real = [one, other].filter((timeMs) => timeMs + zone.offset(timeMs) * 60_000 === shownMs);
    if (real.length === 1) return real[0];
    const { clockChange } = this.#options;
    if (clockChange) return Math[clockChange === 'earlier' ? 'min' : 'max'](one, other);
    const problem = `The clocks in ${zone.name} ${real.length > 0 ? 'repeated' : 'skipped'} ${quote(cell)}`;
    throw new UsageError(`${problem}. Choose with --clock-change earlier or --clock-change later.`);
  }

  /** The zone's minutes ahead of UTC as a day begins. Working that out costs more than all the rest of a row. */
  #offsetOn(zone: Zone, day: number): number {
    const key = `${zone.name} ${day}`;
    let offset = this.#offsets.get(key);
    if (offset === undefined) {
      if (this.#offsets.size === MAX_OFFSETS) this.#offsets.clear();
      offset = zone.offset(day * DAY_MS);
      this.#offsets.set(key, offset);
    }
    return offset;
  }
}

/** When the day begins in UTC, or NaN if there is no such day. */
function startOf([year, month, day]: Day): number {
  const date = new Date(0);
  date.setUTCFullYear(year, month - 1, day);
  return date.getUTCMonth() === month - 1 && date.getUTCDate() === day ? date.getTime() : Number.NaN;
}

function unreadable(cell: string): UsageError {
  const advice = /^\d{5}([.,]\d+)?$/.test(cell)
    ? 'If it counts days, as a spreadsheet does, add --time-format spreadsheet'
    : 'Write it as 2025-04-03T14:30:00Z, or describe it with --time-format';
  return new UsageError(`${quote(cell)} cannot be read as a time. ${advice}.`);
}

/** Undefined for an abbreviation such as IST or CST, which several zones share. */
function zoneOf(name: string): Zone | undefined {
  const fixed = /^(?:Z|UTC?|GMT|(?:UTC|GMT)?([+-]\d\d??)(?::?(\d\d))?)$/i.exec(name);
  if (fixed) return FixedOffsetZone.parseSpecifier(`UTC${fixed[1] ?? '+0'}:${fixed[2] ?? '00'}`);
  const zone = name.includes('/') ? Info.normalizeZone(name) : undefined;
  return zone?.isValid ? zone : undefined;
}

/** The one day that a date can be, or the day that it is in each order. Neither need exist. */
function daysOf(date: string): Day | Partial<Record<DateOrder, Day>> {
  const parts = date.replace(/(?<=\d)(st|nd|rd|th)\b| of\b/gi, '').match(/\d+|[^\d\s.,/年月日-]+/g) ?? [];
  if (parts.length !== 3) return {};
  const word = parts.findIndex((part) => !/^\d/.test(part));
  if (word >= 0) {
    const name = parts[word].toLowerCase();
    const month = name.length < 3 ? 0 : MONTHS.findIndex((full) => full.startsWith(name)) + 1;
    const [first, last] = parts.toSpliced(word, 1);
    if (!/^\d+$/.test(first + last)) return {};
    return first.length === 4 ? [+first, month, +last] : [yearOf(last), month, +first];
  }
  if (!parts.every((part) => /^(\d\d?|\d{4})$/.test(part))) return {};
  const [first, second, third] = parts;
  if (first.length === 4) return [+first, +second, +third];
  const yearLast = yearOf(third);
  const days = { dmy: [yearLast, +second, +first] as Day, mdy: [yearLast, +first, +second] as Day };
  return third.length === 4 || first.length === 1 ? days : { ...days, ymd: [yearOf(first), +second, +third] };
}

/** No message is from before 1970, so two digits are enough to tell the century. */
function yearOf(digits: string): number {
  return digits.length > 2 ? +digits : +digits + (+digits < 70 ? 2000 : 1900);
}
