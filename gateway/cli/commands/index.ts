/** The commands that talk to a running gateway. They use its public API and nothing else. */
import type { Command } from 'commander';
import { addConnectionsCommand } from './connections.js';
import { addCredentialCommands } from './credentials.js';
import { addDeleteCommands } from './delete.js';
import { addGroupsCommand } from './groups.js';
import { addKafkaGroupsCommand } from './kafka-groups.js';
import { addMemberCommands } from './members.js';
import { addNodesCommand } from './nodes.js';
import { addPresenceCommands } from './presence.js';
import { addPublishCommand } from './publish.js';
import { addReadCommands } from './read.js';
import { addScheduledCommand } from './scheduled.js';
import { addStatsCommand } from './stats.js';
import { addTenantsCommand } from './tenants.js';
import { addTopCommand } from './top.js';
import { addTopicCommands } from './topics.js';
import { addTransferCommands } from './transfer.js';
import { addViewsCommand } from './views.js';

export function addClientCommands(program: Command): void {
  program.commandsGroup('Messages:');
  addPublishCommand(program);
  addScheduledCommand(program);
  addReadCommands(program);
  addPresenceCommands(program);
  addTransferCommands(program);
  addGroupsCommand(program);
  addKafkaGroupsCommand(program);
  program.commandsGroup('Topics:');
  addTopicCommands(program);
  addViewsCommand(program);
  addMemberCommands(program);
  addDeleteCommands(program);
  program.commandsGroup('Administration:');
  addTenantsCommand(program);
  addCredentialCommands(program);
  addConnectionsCommand(program);
  addStatsCommand(program);
  addTopCommand(program);
  addNodesCommand(program);
}
