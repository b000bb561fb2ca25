/** The kinds of value that a setting can have. Each takes text from a shell, or a typed value from a program. */
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import type { StoreSettings } from '../../storage/api/settings.js';
import { formatDuration, formatSize, parseDuration, parseSize } from '../codec/units.js';

export interface ValueKind<Input, Value> {
  /** Shown in `--help`. */
  placeholder: string;
  /** `name` is the setting as the user wrote it: a flag, a variable or an option. */
  parse(input: Input, name: string): Value;
}

export function refuse(name: string, expected: string, input: unknown): never {
  throw new TopicmuxError('invalid_request', `${name} must be ${expected}, not ${quote(String(input))}.`);
}

export function splitList(input: string | readonly string[]): string[] {
  const items = Array.isArray(input) ? input : String(input).split(',');
  return items.map((item) => String(item).trim()).filter((item) => item !== '');
}

export function text(placeholder: string): ValueKind<string, string> {
  return {
    placeholder,
    parse: (input, name) =>
      typeof input === 'string' && input.trim() !== '' ? input : refuse(name, `a ${placeholder}`, input),
  };
}

export function integer(min: number, max = 2 ** 31 - 1): ValueKind<number | string, number> {
  return {
    placeholder: 'n',
    parse(input, name) {
      const value = /^\d+$/.test(String(input).trim()) ? Number(input) : Number.NaN;
      return value >= min && value <= max ? value : refuse(name, `a whole number from ${min} to ${max}`, input);
    },
  };
}

export function size(minBytes: number, maxBytes = 2 ** 40): ValueKind<number | string, number> {
  return {
    placeholder: 'size',
    parse(input, name) {
      const bytes = parseSize(input, name);
      if (bytes >= minBytes && bytes <= maxBytes) return bytes;
      return refuse(name, `from ${formatSize(minBytes)} to ${formatSize(maxBytes)}`, input);
    },
  };
}

export function duration(minMs: number): ValueKind<string, number> {
  return {
    placeholder: 'duration',
    parse(input, name) {
      const ms = parseDuration(input, name);
      return ms >= minMs ? ms : refuse(name, `at least ${formatDuration(minMs)}`, input);
    },
  };
}

export function choice<T extends string>(choices: readonly T[]): ValueKind<T, T> {
  return {
    placeholder: choices.join('|'),
    parse: (input, name) =>
      choices.find((each) => each === String(input).trim().toLowerCase()) ??
      refuse(name, `one of ${choices.join(', ')}`, input),
  };
}

export const boolean: ValueKind<boolean | string, boolean> = {
  placeholder: 'true|false',
  parse(input, name) {
    const word = String(input).trim().toLowerCase();
    if (['true', 'yes', 'on', '1'].includes(word)) return true;
    return ['false', 'no', 'off', '0'].includes(word) ? false : refuse(name, 'true or false', input);
  },
};

/** Its errors never show the value. */
export const secrets: ValueKind<string | readonly string[], string[]> = {
  placeholder: 'keys',
  parse(input, name) {
    const keys = splitList(input);
    if (keys.length > 0 && keys.every((key) => /^[\x21-\x7e]{1,512}$/.test(key))) return keys;
    throw new TopicmuxError(
      'invalid_request',
      `${name} must be one or more keys, separated by commas, each of up to 512 printable ASCII characters with no space.`,
    );
  },
};

/** Origins as a browser sends them. `*` stands for all, and `none` gives an empty list. */
export const origins: ValueKind<string | readonly string[], string[]> = {
  placeholder: 'origins',
  parse(input, name) {
    const items = splitList(input);
    if (items.length === 1 && items[0].toLowerCase() === 'none') return [];
    if (items.length === 1 && items[0] === '*') return items;
    return items.map((item) => {
      const url = URL.canParse(item) && !item.includes('*') ? new URL(item) : undefined;
      if (url?.host && ['', '/'].includes(url.pathname + url.search)) return `${url.protocol}//${url.host}`;
      return refuse(name, '"*", "none" or a list of origins such as https://app.example.com', item);
    });
  },
};

export const dailyWindow: ValueKind<string, NonNullable<StoreSettings['compactionWindow']>> = {
  placeholder: 'HH:MM-HH:MM',
  parse(input, name) {
    const [startMinute, endMinute, ...rest] = String(input)
      .split(/[-–]/)
      .map((time) => {
        const [, hours, minutes] = /^(\d\d?):([0-5]\d)$/.exec(time.trim()) ?? [];
        return Number(hours) * 60 + Number(minutes);
      });
    if (rest.length === 0 && startMinute < 1440 && endMinute <= 1440 && startMinute !== endMinute) {
      return { startMinute, endMinute: endMinute % 1440 };
    }
    return refuse(name, 'two different times of day in UTC, such as 02:00-05:30', input);
  },
};
