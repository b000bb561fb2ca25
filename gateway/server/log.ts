/** The gateway's own log: one JSON object a line, on standard error, so that no user's text can forge a line. */

import type { Clock } from '../../storage/api/clock.js';
import type { Log } from '../core/api/services.js';

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

function showErrors(_name: string, value: unknown): unknown {
  if (value instanceof Error) return { message: value.message, stack: value.stack, cause: value.cause };
  return typeof value === 'bigint' ? String(value) : value;
}

export function createLog(threshold: LogLevel, clock: Clock): Log {
  const writer = (level: keyof Log): Log[keyof Log] => {
    if (LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(threshold)) return () => {};
    return (message, fields = {}) => {
      // Errors are converted first, since a `toJSON` of their own would hide the stack.
      const shown = Object.entries(fields).map(([name, value]) => [name, showErrors(name, value)]);
      const entry = { time: new Date(clock.now()).toISOString(), level, message, ...Object.fromEntries(shown) };
      process.stderr.write(`${JSON.stringify(entry, showErrors)}\n`);
    };
  };
  return { debug: writer('debug'), info: writer('info'), warn: writer('warn'), error: writer('error') };
}
