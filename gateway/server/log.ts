/** The gateway's own log: one JSON object a line, on standard error, so that no user's text can forge a line. */
import { pino } from 'pino';
import type { Clock } from '../../storage/api/clock.js';
import type { Log } from '../core/api/services.js';
import type { Config } from './config/config.js';

/** Pino's own serializer would also write an error's other properties, which may hold a topic's name. */
function showError(value: unknown): unknown {
  return value instanceof Error ? { message: value.message, stack: value.stack, cause: showError(value.cause) } : value;
}

export function createLog(level: Config['logLevel'], clock: Clock): Log {
  const timestamp = (): string => `,"time":"${new Date(clock.now()).toISOString()}"`;
  const logger = pino({ level, timestamp, base: null, formatters: { level: (level) => ({ level }) } }, process.stderr);
  const writer =
    (level: keyof Log): Log[keyof Log] =>
    (message, fields = {}) => {
      if (!logger.isLevelEnabled(level)) return;
      const shown = Object.entries(fields).map(([name, value]) => [name, showError(value)]);
      logger[level]({ message, ...Object.fromEntries(shown) });
    };
  return { debug: writer('debug'), info: writer('info'), warn: writer('warn'), error: writer('error') };
}
