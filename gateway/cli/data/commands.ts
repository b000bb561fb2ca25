/** The commands that work on a data folder's files. Storage is loaded only when one of them runs. */

import type { Command } from 'commander';
import { SETTINGS, variableOf } from '../../server/config/settings.js';
import type { DataFlags } from './actions.js';

export function addDataCommands(program: Command): void {
  const actions = (): Promise<typeof import('./actions.js')> => import('./actions.js');
  const { kind, fallback } = SETTINGS.data;
  const folder = (name: string) => (text: string) => kind.parse(text, name);
  const command = (usage: string, description: string, data: string): Command =>
    program
      .command(usage)
      .description(description)
      .option('--data <folder>', data, folder('--data'), process.env[variableOf('data')] || fallback);

  command('verify', 'check every record of a data folder or a backup', 'the folder to check').action(
    async (flags: DataFlags) => (await actions()).runVerify(flags),
  );
  command('backup', 'copy a data folder, even while it is being served', 'the folder to copy')
    .argument('<backup>', 'a new or empty folder', folder('<backup>'))
    .action(async (backup: string, flags: DataFlags) => (await actions()).runBackup(backup, flags));
  command('restore', 'make a data folder from a backup', 'a new or empty folder')
    .argument('<backup>', 'a folder that "topicmux backup" made', folder('<backup>'))
    .option(
      '--deletions-from <folder>',
      'the old data folder: repeat its deletions and revocations since the backup',
      folder('--deletions-from'),
    )
    .option('--repair', 'if the backup or the old folder is damaged, go on with what is intact')
    .action(async (backup: string, flags: DataFlags) => (await actions()).runRestore(backup, flags));
  command(
    'recover',
    "make a data folder from the folders of a cluster's nodes, if Kafka has lost their topic",
    'a new or empty folder',
  )
    .argument('<node-folder...>', 'the data folder of each node, once it has stopped')
    .option('--partial', "go on even if some node's folder is missing or damaged")
    .action(async (folders: string[], flags: DataFlags) => (await actions()).runRecover(folders, flags));
  command('repair', 'drop what is damaged from a data folder that is not being served', 'the folder to repair')
    .option('--keep <folder>', 'copy the damaged files here first; no erasure reaches them', folder('--keep'))
    .option('-y, --yes', 'do not ask first')
    .action(async (flags: DataFlags) => (await actions()).runRepair(flags));
}
