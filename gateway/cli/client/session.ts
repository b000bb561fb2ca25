/** What every client command shares: the flags that find a gateway, and the two ways of showing an answer. */
import type { Command } from 'commander';
import type { Listing } from '../../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import {
  type Column,
  guardOutput,
  OutputClosed,
  printFields,
  printJson,
  remark,
  remarkUnreachable,
  TablePrinter,
} from './output.js';
import { clearProgress } from './progress.js';
import { type Query, Remote } from './remote.js';
import { resolveTarget, type TargetOptions } from './target.js';
import { UsageError, wholeNumber } from './usage.js';

export interface SharedOptions extends TargetOptions {
  json?: boolean;
}

export interface ListOptions {
  limit?: number;
  all?: boolean;
}

export interface ListRequest<Name extends string, Row> {
  path: string;
  query?: Query;
  /** The member of the answer that holds the rows. */
  name: Name;
  /** Fetches what the listing leaves out of a row. */
  complete?: (row: Row) => Promise<Row>;
  columns: Column<Row>[];
  /** What to say when there are none. */
  empty: string;
}

const PAGE_ROWS = 1000;
const TERMINAL_ROWS = 100;
/** Subcommands that people guess by analogy, each with the command that really does the job. */
const ELSEWHERE: Record<string, string> = {
  'topics delete': 'topicmux delete <topic>',
  'keys delete': 'topicmux keys revoke <id>',
};

/** Adds a top-level command. Its subcommands take the same flags, anywhere after its name. */
export function clientCommand(program: Command, nameAndArguments: string, summary: string): Command {
  return program
    .command(nameAndArguments)
    .description(summary)
    .configureHelp({ showGlobalOptions: false })
    .optionsGroup('Connection and output:')
    .option('--url <url>', 'the gateway (default: TOPICMUX_URL, or http://127.0.0.1:4884)')
    .option('--key <key>', 'a key or a token (default: TOPICMUX_KEY, or the local admin key)')
    .option('--tenant <name>', 'with the admin key: the tenant to act on (default: TOPICMUX_TENANT)')
    .option('--data <folder>', 'where the local admin.key is (default: TOPICMUX_DATA, or ./data)')
    .option('--json', 'print one JSON object a line, for scripts')
    .optionsGroup('Options:');
}

export function subcommand(parent: Command, nameAndArguments: string, summary: string): Command {
  const command = parent.command(nameAndArguments, { isDefault: nameAndArguments === 'list' });
  return command.description(summary).configureHelp({ showGlobalOptions: true });
}

/** What the parent does when no subcommand is named. So a mistyped subcommand arrives here, as an argument. */
export function defaultCommand(parent: Command, summary: string): Command {
  return subcommand(parent, 'list', summary)
    .allowExcessArguments()
    .hook('preAction', ({ args: [stray] }) => {
      if (stray === undefined) return;
      const known = parent.commands.map((command) => command.name()).join(', ');
      const remedy = ELSEWHERE[`${parent.name()} ${stray}`] ?? known;
      throw new UsageError(
        `${quote(stray)} is not a command of ${parent.name()}, and list takes only flags. Use ${remedy}.`,
      );
    });
}

export function listCommand(parent: Command, summary: string): Command {
  return withListFlags(defaultCommand(parent, summary));
}

export function withListFlags(command: Command): Command {
  return command
    .option(
      '--limit <n>',
      `the most rows (default: all, but ${TERMINAL_ROWS} on a terminal)`,
      wholeNumber('--limit', 1),
    )
    .option('--all', 'every row, on a terminal too');
}

/** Makes an action for commander, which passes the arguments, then the options, then the command. */
export function action<Arguments extends unknown[]>(
  run: (session: Session, ...given: Arguments) => Promise<void>,
): (this: Command, ...given: Arguments) => Promise<void> {
  return async function (...given) {
    guardOutput();
    try {
      await run(new Session(this.optsWithGlobals()), ...given);
    } catch (error) {
      if (!(error instanceof OutputClosed)) throw explainMistakenKey(error, this);
    } finally {
      clearProgress();
    }
  };
}

/** The API calls a message's key `key`, so people give it as `--key`. */
function explainMistakenKey(error: unknown, command: Command): unknown {
  const likely = command.opts().key !== undefined && command.options.some(({ long }) => long === '--message-key');
  if (!(likely && error instanceof TopicmuxError && error.code === 'unauthorized')) return error;
  return new TopicmuxError(error.code, `${error.message} A message's key is --message-key.`, { cause: error });
}

export class Session {
  readonly remote: Remote;
  readonly json: boolean;

  constructor(options: SharedOptions) {
    this.remote = new Remote(resolveTarget(options));
    this.json = options.json === true;
  }

  /** Prints the answer itself for a script, or these fields of it for a person. */
  show(answer: object, fields: Record<string, string>): Promise<void> {
    return this.json ? printJson([JSON.stringify(answer)]) : printFields(fields);
  }

  /** Prints the answer itself for a script, or one sentence for a person. */
  async done(answer: object, sentence: string): Promise<void> {
    if (this.json) await printJson([JSON.stringify(answer)]);
    else remark(sentence);
  }

  async *pages<Name extends string, Row>(path: string, name: Name, query: Query = {}): AsyncGenerator<Row[]> {
    let after: string | null | undefined;
    while (after !== null) {
      const page: Listing<Name, Row> & { unreachable?: string[] } = await this.remote.call('GET', path, {
        query: { limit: PAGE_ROWS, ...query, after },
      });
      remarkUnreachable(page);
      yield page[name];
      after = page.next;
    }
  }

  async list<Name extends string, Row>({ limit, all }: ListOptions, request: ListRequest<Name, Row>): Promise<void> {
    const shortened = limit === undefined && !all && !this.json && process.stdout.isTTY;
    const most = limit ?? (shortened ? TERMINAL_ROWS : Number.POSITIVE_INFINITY);
    const table = new TablePrinter(request.columns);
    let seen = 0;
    const query = { ...request.query, limit: Math.min(PAGE_ROWS, most + 1) };
    for await (const page of this.pages<Name, Row>(request.path, request.name, query)) {
      const rows = page.slice(0, most - seen);
      if (request.complete) for (const [index, row] of rows.entries()) rows[index] = await request.complete(row);
      await (this.json ? printJson(rows.map((row) => JSON.stringify(row))) : table.print(rows));
      seen += page.length;
      if (seen > most) break;
    }
    if (seen === 0 && !this.json) remark(request.empty);
    if (seen > most && shortened) remark(`These are the first ${most}. Add --all for the rest.`);
  }
}
