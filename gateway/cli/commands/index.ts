/** The commands that talk to a running gateway. They use its public API and nothing else. */
import type { Command } from 'commander';
import { addCredentialCommands } from './credentials.js';
import { addDeleteCommands } from './delete.js';
import { addGroupsCommand } from './groups.js';
import { addNodesCommand } from './nodes.js';
import { addPublishCommand } from './publish.js';
import { addReadCommands } from './read.js';
import { addStatsCommand } from './stats.js';
import { addTenantsCommand } from './tenants.js';
import { addTopicCommands } from './topics.js';
import { addTransferCommands } from './transfer.js';

export function addClientCommands(program: Command): void {
  program.commandsGroup('Messages:');
  addPublishCommand(program);
  addReadCommands(program);
  addTransferCommands(program);
  addGroupsCommand(program);
  program.commandsGroup('Topics:');
  addTopicCommands(program);
  addDeleteCommands(program);
  program.commandsGroup('Administration:');
  addTenantsCommand(program);
  addCredentialCommands(program);
  addStatsCommand(program);
  addNodesCommand(program);
}
