/** The settings of topics and policies, one by one: how each is shown and typed, and which change is a tighter limit. */
import type { PolicyConfig } from '../../sdk/protocol/api.js';
import { quote } from '../../sdk/protocol/errors.js';
import { bytes, count } from './readable.js';
import { formatDuration, formatSize, parseDuration, parseSize } from './units.js';

interface LimitForm {
  label: string;
  example: string;
  /** As people read it. */
  show(amount: number): string;
  /** As `parse` reads it back, exactly. */
  write(amount: number): string;
  parse(typed: string | number, label: string): number;
}

function parseCount(typed: string | number, label: string): number {
  if (Number.isSafeInteger(typed)) return typed as number;
  throw new Error(`${label} must be a whole number, such as 1,000, not ${quote(String(typed))}.`);
}

const DURATION = { show: formatDuration, write: formatDuration, parse: parseDuration };

export const LIMITS = {
  maxAge: { ...DURATION, label: 'Max age', example: '7d' },
  maxMessages: { label: 'Max messages', example: '1,000', show: count, write: count, parse: parseCount },
  maxBytes: { label: 'Max bytes', example: '10MB', show: bytes, write: formatSize, parse: parseSize },
  idleTtl: { ...DURATION, label: 'Idle TTL', example: '30d' },
} satisfies Record<string, LimitForm>;

export type Limit = keyof typeof LIMITS;
export const LIMIT_NAMES = Object.keys(LIMITS) as Limit[];

/** An absent setting is inherited. A limit is in milliseconds, messages or bytes, and is Infinity if there is none. */
export type Settings = Partial<Record<Limit, number> & Record<'compact' | 'autoCreate', boolean>>;

/** The settings that can remove data. */
export type Removing = Limit | 'compact';
export const REMOVING: Removing[] = [...LIMIT_NAMES, 'compact'];

export function labelOf(name: Removing): string {
  return name === 'compact' ? 'Compact by key' : LIMITS[name].label;
}

export function shown(name: Removing, settings: Settings): string {
  if (name === 'compact') return settings.compact ? 'yes' : 'no';
  const amount = settings[name] ?? Infinity;
  return amount === Infinity ? 'unlimited' : LIMITS[name].show(amount);
}

/** From an answer of the gateway. */
export function settingsOf({ retention, idleTtl, compact, autoCreate }: PolicyConfig<number | string>): Settings {
  const given = { ...retention, idleTtl };
  const settings: Settings = {};
  for (const name of LIMIT_NAMES) {
    const value = given[name];
    if (value !== undefined) settings[name] = value === null ? Infinity : LIMITS[name].parse(value, name);
  }
  if (compact !== undefined) settings.compact = compact === true;
  if (autoCreate !== undefined) settings.autoCreate = autoCreate !== false;
  return settings;
}

export function configOf({ maxAge, maxMessages, maxBytes, idleTtl, ...switches }: Settings): PolicyConfig {
  const sent = <T>(amount: number | undefined, write: (amount: number) => T): T | null | undefined =>
    amount === undefined ? undefined : amount === Infinity ? null : write(amount);
  return {
    retention: {
      maxAge: sent(maxAge, formatDuration),
      maxMessages: sent(maxMessages, Number),
      maxBytes: sent(maxBytes, Number),
    },
    idleTtl: sent(idleTtl, formatDuration),
    ...switches,
  };
}

/** Each setting comes from the first layer that has it. */
export function inEffect(layers: Settings[]): Settings {
  return Object.assign({}, ...layers.toReversed());
}

export function isTighter(name: Removing, next: Settings, previous: Settings): boolean {
  if (name === 'compact') return next.compact === true && !previous.compact;
  return (next[name] ?? Infinity) < (previous[name] ?? Infinity);
}
