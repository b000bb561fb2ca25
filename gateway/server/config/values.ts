/** The kinds of value that a setting can have. Each takes text from a shell, or a typed value from a program. */
import type { Grants } from '../../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { BrokerAddress } from '../../../storage/api/kafka-settings.js';
import type { StoreSettings } from '../../../storage/api/settings.js';
import { formatDuration, formatSize, parseDuration, parseSize } from '../../codec/units.js';
import { invalidRequest } from '../../core/api/errors.js';
import { checkGrantTemplate } from '../../core/auth/provider-grants.js';

const DEFAULT_BROKER_PORT = 9092;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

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

/** An address and nothing more: no credentials, path or query. */
function bareUrl(text: string): URL | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const extra = url && url.username + url.password + url.pathname.replace(/^\/$/, '') + url.search + url.hash;
  return url?.hostname && !extra ? url : undefined;
}

export const brokers: ValueKind<string | readonly string[], BrokerAddress[]> = {
  placeholder: 'host:port,...',
  parse(input, name) {
    const items = splitList(input);
    return (items.length > 0 ? items : ['']).map((item) => {
      const url = item.includes('/') ? undefined : bareUrl(`kafka://${item}`);
      if (!url || url.port === '0')
        return refuse(name, 'brokers such as kafka-1:9092,kafka-2:9092', item.replace(/.*@/, '…@'));
      return { host: url.hostname.replace(/^\[|\]$/g, ''), port: Number(url.port || DEFAULT_BROKER_PORT) };
    });
  },
};

export const broker: ValueKind<string, BrokerAddress> = {
  placeholder: 'host:port',
  parse: (input, name) =>
    /^[^,/@]+:\d+$/.test(String(input).trim())
      ? brokers.parse(input, name)[0]
      : refuse(name, 'an address such as gateway-1:9092', String(input).replace(/.*@/, '…@')),
};

export const kafkaTopic: ValueKind<string, string> = {
  placeholder: 'name',
  parse: (input, name) =>
    /^(?!\.\.?$)[\w.-]{1,249}$/.test(String(input).trim())
      ? String(input).trim()
      : refuse(name, 'a Kafka topic name: up to 249 letters, digits, dots, hyphens and underscores', input),
};

/** Without a scheme it stays as `host:port`, and takes the scheme that the gateway serves. */
export const nodeUrl: ValueKind<string, string> = {
  placeholder: 'url',
  parse(input, name) {
    const text = String(input).trim();
    const url = bareUrl(text.includes('://') ? text : `http://${text}`);
    if (!url || !/^https?:$/.test(url.protocol) || !(text.includes('://') || /:\d+$/.test(text))) {
      return refuse(name, 'an address such as http://gateway-1:4884', input);
    }
    return text.includes('://') ? url.origin : text;
  },
};

/** Its errors never show the value. */
export const password: ValueKind<string, string> = {
  placeholder: 'password',
  parse: (input, name) => (typeof input === 'string' && input !== '' ? input : refuse(name, 'some text', '')),
};

export const audiences: ValueKind<string | readonly string[], string[]> = {
  placeholder: 'audiences',
  parse(input, name) {
    const items = splitList(input);
    return items.length > 0 ? items : refuse(name, 'one or more audiences, separated by commas', input);
  },
};

/** Whoever could change the keys on their way could sign in as anyone, so they must come over TLS or loopback. */
export const keySetUrl: ValueKind<string, string> = {
  placeholder: 'url',
  parse(input, name) {
    const url = URL.canParse(input) ? new URL(input) : undefined;
    const safe = url?.protocol === 'https:' || (url?.protocol === 'http:' && LOOPBACK.test(url.hostname));
    if (safe && !url.username && !url.password) return url.href;
    return refuse(
      name,
      'an https:// URL, or an http:// one on loopback, with no password',
      String(input).replace(/.*@/, '…@'),
    );
  },
};

export const grantTemplate: ValueKind<string | Grants, Grants> = {
  placeholder: 'json',
  parse(input, name) {
    let template: unknown = input;
    try {
      if (typeof input === 'string') template = JSON.parse(input.trim());
    } catch (error) {
      throw invalidRequest(`${name} must be JSON: ${(error as Error).message}`);
    }
    return checkGrantTemplate(template, name);
  },
};
