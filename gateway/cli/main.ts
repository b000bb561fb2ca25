#!/usr/bin/env node
/** The `topicmux` command. A failure that the user can fix is one line on standard error, and exit status 1. */
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { TopicmuxError, visible } from '../../sdk/protocol/errors.js';
import { addClientCommands } from './commands/index.js';
import { addDataCommands } from './data/commands.js';
import { addServeCommand } from './serve.js';

const { description, version } = createRequire(import.meta.url)('topicmux/package.json');
const program = new Command('topicmux').description(description).version(version);
// Commander echoes what was typed, and puts its suggestion on a second line.
program.configureOutput({
  outputError: (text, write) => {
    const line = visible(text.trim().replace(/\n(?=\(Did you mean)/, ' ')).replace(/[^.)]$/, '$&.');
    write(`${line} ${remedyFor(line, process.argv.slice(2))}\n`);
  },
});
program.commandsGroup('Server:');
addServeCommand(program);
addDataCommands(program);
addClientCommands(program);

function remedyFor(mistake: string, words: string[]): string {
  if (words[0].startsWith('-') && program.commands.some((command) => words.includes(command.name()))) {
    return "Put flags after the command's name.";
  }
  const quotes = /too many arguments.* Expected [1-9]/.test(mistake) ? 'Put quotes around a text or a pattern. ' : '';
  return `${quotes}Add --help to see what it takes.`;
}

/** An error that a command has reworded has the gateway's own as its cause. */
function requestOf(error: unknown): string {
  const { requestId, cause } = (error ?? {}) as { requestId?: string; cause?: unknown };
  if (requestId) return ` (request ${requestId})`;
  return cause ? requestOf(cause) : '';
}

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof TopicmuxError ? `error: ${visible(error.message + requestOf(error))}` : error);
  process.exitCode = 1;
}
