/** Reading what the user typed. A mistake is found before anything is sent. */
import { createInterface } from 'node:readline';
import { quote, TopicmuxError, visible } from '../../../sdk/protocol/errors.js';
import { integer } from '../../server/config/values.js';

export class UsageError extends TopicmuxError {
  constructor(message: string) {
    super('invalid_request', message);
  }
}

/** A parser for a flag's value. */
export function wholeNumber(flag: string, min = 0): (text: string) => number {
  return (text) => integer(min, Number.MAX_SAFE_INTEGER).parse(text, flag);
}

/** A parser that keeps the text, so that a mistake is named by its flag and not by the API's field. */
export function checked(parse: (text: string, name: string) => unknown, flag: string): (text: string) => string {
  return (text) => {
    parse(text, flag);
    return text;
  };
}

/**
 * Applies a parser, where `unlimited` stands for the API's null.
 * Commander cannot hold a null, so that waits for the action.
 */
export function orUnlimited<T>(text: string | undefined, parse: (text: string) => T): T | null | undefined {
  if (text === undefined) return undefined;
  return text.trim().toLowerCase() === 'unlimited' ? null : parse(text);
}

/** A parser for a flag that may be repeated. */
export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

/** A parser for a flag or argument that takes names or patterns: repeated, or joined by commas. */
export function listed(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(',').map((item) => item.trim())];
}

export function parseHeaders(pairs: string[] = []): Record<string, string> {
  const headers = new Map<string, string>();
  for (const pair of pairs) {
    const [, name, value] = /^([^=:]+)(?:=|: ?)(.*)$/s.exec(pair) ?? [];
    if (name === undefined) throw new UsageError(`--header must be name=value, not ${quote(pair)}.`);
    if (headers.has(name)) throw new UsageError(`The header ${quote(name)} is given twice. Give it once.`);
    headers.set(name, value);
  }
  return Object.fromEntries(headers);
}

export function canAsk(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY);
}

/** Throws unless the user agrees, or has said `--yes`. `describe` runs only if there is someone to ask. */
export async function confirm(yes: boolean | undefined, describe: () => Promise<string> | string): Promise<void> {
  if (yes) return;
  if (!canAsk()) {
    throw new UsageError('This cannot be undone, and there is no terminal to ask on. Add --yes to go ahead.');
  }
  const question = `${visible(await describe())}\nThis cannot be undone. Go ahead? [y/N] `;
  const terminal = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  const answer = await new Promise<string>((resolve) => {
    terminal.on('close', () => resolve('')).question(question, resolve);
  });
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new UsageError('Cancelled. Nothing was changed.');
}
