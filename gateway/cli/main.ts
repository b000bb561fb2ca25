#!/usr/bin/env node
/** The `topicmux` command. A failure that the user can fix is one line on standard error, and exit status 1. */
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { visible } from '../readable.js';
import { addClientCommands } from './commands/index.js';
import { addDataCommands } from './data/commands.js';
import { addServeCommand } from './serve.js';

const { description, version } = createRequire(import.meta.url)('topicmux/package.json');
const program = new Command('topicmux').description(description).version(version);
// Commander echoes what was typed, and puts its suggestion on a second line.
program.configureOutput({
  outputError: (text, write) => {
    const line = visible(text.trim().replace(/\n(?=\(Did you mean)/, ' ')).replace(/[^.)]$/, '$&.');
    const early = process.argv[2]?.startsWith('-');
    write(`${line} ${early ? "Put flags after the command's name." : 'Add --help to see what it takes.'}\n`);
  },
});
program.commandsGroup('Server:');
addServeCommand(program);
addDataCommands(program);
addClientCommands(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof TopicmuxError ? `error: ${visible(error.message)}` : error);
  process.exitCode = 1;
}
