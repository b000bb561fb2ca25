/** The flags of a CSV import. They are apart from the rest so that other commands need not load its libraries. */
import { type Command, Option } from 'commander';
import { quote } from '../../../sdk/protocol/errors.js';
import { UsageError, wholeNumber } from '../client/usage.js';

export const DATE_ORDERS = ['dmy', 'mdy', 'ymd'] as const;
export type DateOrder = (typeof DATE_ORDERS)[number];

export interface CsvOptions {
  topic: string;
  time?: string;
  messageKey?: string;
  publisher?: string;
  timeZone?: string;
  dateOrder?: DateOrder;
  clockChange?: 'earlier' | 'later';
  timeFormat?: string;
  delimiter?: string;
  headerLine?: number;
  keepNames?: boolean;
  encoding?: string;
  quotes?: 'doubled' | 'backslash' | 'none';
  null?: string;
}

const TIME_FLAGS = ['timeZone', 'dateOrder', 'clockChange', 'timeFormat'] as const;
const FILE_FLAGS = ['delimiter', 'headerLine', 'encoding', 'quotes', 'null'] as const;
const CSV_FLAGS = [...TIME_FLAGS, ...FILE_FLAGS, 'time', 'messageKey', 'publisher', 'keepNames'] as const;

export function withCsvFlags(command: Command): Command {
  const clockChange = new Option('--clock-change <which>', 'for a time that daylight saving repeats or skips');
  const quotes = new Option('--quotes <style>', 'how a quotation mark inside a cell is written (default: doubled)');
  return command
    .optionsGroup('For a CSV file:')
    .option('--topic <template>', 'the topic of each row, such as ticket.{ticket_id}')
    .option('--time <column>', "the column with each message's timestamp")
    .option('--message-key <column>', "the column with each message's key")
    .option('--publisher <column>', "the column with each message's publisher")
    .option('--time-zone <zone>', 'for times that name none: UTC, Europe/Berlin or +01:00')
    .addOption(new Option('--date-order <order>', 'for dates such as 03/04/2025').choices(DATE_ORDERS))
    .addOption(clockChange.choices(['earlier', 'later']))
    .option('--time-format <format>', 'seconds, milliseconds, spreadsheet, or a pattern such as "yyyyMMdd HHmm"')
    .option('--delimiter <text>', 'what is between cells (default: a comma, semicolon, tab or bar)', parseDelimiter)
    .option('--header-line <n>', "the line with the columns' names (default: found)", wholeNumber('--header-line', 1))
    .option('--encoding <name>', 'for a file that is not Unicode, such as windows-1252 or shift_jis', parseEncoding)
    .addOption(quotes.choices(['doubled', 'backslash', 'none']))
    .option('--null <text>', 'what a database dump has for an empty cell, such as NULL or \\N')
    .option('--keep-names', 'name the cells as the header does, and not in lower case with _ for a space');
}

/** The options if they ask for a CSV import. A flag that would have no effect is a mistake. */
export function csvOptionsOf(file: string | undefined, options: Partial<CsvOptions>): CsvOptions | undefined {
  const { topic } = options;
  if (topic === undefined) {
    if (!CSV_FLAGS.some((name) => options[name] !== undefined) && !/\.[ct]sv(\.gz)?$/i.test(file ?? ''))
      return undefined;
    throw new UsageError("A CSV file needs --topic to say where each row goes, such as --topic 'ticket.{ticket_id}'.");
  }
  if (options.time === undefined && TIME_FLAGS.some((name) => options[name] !== undefined)) {
    throw new UsageError('Name the column that has the times, with --time.');
  }
  return { ...options, topic };
}

function parseEncoding(name: string): string {
  try {
    return new TextDecoder(name).encoding;
  } catch {
    throw new UsageError(
      `--encoding must be such as windows-1252, windows-1251, shift_jis or gbk, not ${quote(name)}.`,
    );
  }
}

function parseDelimiter(text: string): string {
  if (/^(tab|\\t)$/i.test(text)) return '\t';
  if (/^[^"\r\n]+$/.test(text)) return text;
  throw new UsageError(`--delimiter must be a character such as ";", or "tab", not ${quote(text)}.`);
}
