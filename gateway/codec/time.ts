/** Times as RFC 3339 text. */

// A "+" in a query string arrives as a space.
const RFC_3339 = /^(\d{4}-\d\d-\d\d)[T ]([01]\d|2[0-3])(:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+ -]\d\d:\d\d)$/i;

/** Returns milliseconds since 1970, or NaN. `round` decides what becomes of a part of a millisecond. */
export function parseTime(text: string, round: (ms: number) => number): number {
  const [, date, hour, rest, fraction = '', zone] = RFC_3339.exec(text) ?? [];
  if (date === undefined) return Number.NaN;
  // `Date` would take 31 February for a day in March.
  if (!new Date(`${date}T00:00:00Z`).toJSON()?.startsWith(date)) return Number.NaN;
  const wholeMs = Date.parse(`${date}T${hour}${rest}${zone.toUpperCase().replace(' ', '+')}`);
  return wholeMs + round(Number(fraction.padEnd(9, '0')) / 1e6);
}
