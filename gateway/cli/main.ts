#!/usr/bin/env node
/** The `topicmux` command. A failure that the user can fix is one line on standard error, and exit status 1. */
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { addServeCommand } from './serve.js';

const { description, version } = createRequire(import.meta.url)('topicmux/package.json');
const program = new Command('topicmux').description(description).version(version);
addServeCommand(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof TopicmuxError ? `error: ${error.message}` : error);
  process.exitCode = 1;
}
