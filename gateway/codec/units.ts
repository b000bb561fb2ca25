/** Durations and sizes as people write them. Each parser throws `invalid_request`, naming the setting at fault. */
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';

const DURATION_UNITS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const BINARY_UNITS = { TiB: 2 ** 40, GiB: 2 ** 30, MiB: 2 ** 20, KiB: 2 ** 10 };
const SIZE_UNITS = { ...BINARY_UNITS, TB: 1e12, GB: 1e9, MB: 1e6, KB: 1e3, B: 1, '': 1 };
/** Far enough to mean "for ever", and near enough that a time plus a duration is still a valid date. */
const MAX_DURATION_MS = 365_000 * DURATION_UNITS.d;

function measure(value: string | number, units: Record<string, number>): number | undefined {
  const [, digits, written] = /^(\d{1,16}(?:\.\d{1,9})?) ?([a-z]{0,3})$/i.exec(String(value).trim()) ?? [];
  if (digits === undefined) return undefined;
  const unit = Object.keys(units).find((name) => name.toLowerCase() === written.toLowerCase());
  if (unit === undefined) return Number(digits) === 0 && written === '' ? 0 : undefined;
  const exact = Number(digits) * units[unit];
  // The smallest unit cannot be split.
  if (units[unit] === 1 && !Number.isInteger(exact)) return undefined;
  return Number.isSafeInteger(Math.round(exact)) ? Math.round(exact) : undefined;
}

/** Returns milliseconds. A bare number other than 0 is refused, since it could mean seconds or milliseconds. */
export function parseDuration(value: string | number, name: string): number {
  // Elsewhere `M` is a month. Reading it as a minute would expire data 43,200 times too soon.
  const ms = /[\d ]M\s*$/.test(String(value)) ? undefined : measure(value, DURATION_UNITS);
  if (ms !== undefined && ms <= MAX_DURATION_MS) return ms;
  const problem = ms === undefined ? 'a duration with its unit, such as 500ms, 30s, 5m, 24h or 7d' : 'at most 365000d';
  throw new TopicmuxError('invalid_request', `${name} must be ${problem}, not ${quote(String(value))}.`);
}

/** Returns bytes. */
export function parseSize(value: string | number, name: string): number {
  const bytes = measure(value, SIZE_UNITS);
  if (bytes !== undefined) return bytes;
  throw new TopicmuxError(
    'invalid_request',
    `${name} must be a size, such as 512KiB, 10MB or a whole number of bytes, not ${quote(String(value))}.`,
  );
}

function inLargestUnit(amount: number, units: Record<string, number>): string | undefined {
  const found = Object.entries(units).find(([, size]) => amount >= size && amount % size === 0);
  return found && `${amount / found[1]}${found[0]}`;
}

/** The shortest text that `parseDuration` reads back exactly. One day is `24h`. */
export function formatDuration(ms: number): string {
  return ms === DURATION_UNITS.d ? '24h' : (inLargestUnit(ms, DURATION_UNITS) ?? '0s');
}

/** Text that `parseSize` reads back exactly. */
export function formatSize(bytes: number): string {
  return inLargestUnit(bytes, BINARY_UNITS) ?? `${bytes}B`;
}
