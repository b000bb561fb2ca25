/** `topicmux groups retry`, `skip` and `redrive`. */
import type { Command } from 'commander';
import type { FreedTopic, RedriveRequest } from '../../../sdk/protocol/groups.js';
import { counted } from '../../codec/readable.js';
import { route } from '../client/remote.js';
import { action, type Session, subcommand } from '../client/session.js';
import { listed, wholeNumber } from '../client/usage.js';

type Flags = { ofTenant?: string; offset?: number };

const OF_TENANT = ['--of-tenant <name>', 'in a group over all tenants: the tenant to act on'] as const;
const FREEINGS = {
  retry: { summary: "end a stuck topic's pause now", done: 'Retrying' },
  skip: { summary: 'finish the message that holds a topic up, for this group alone', done: 'Skipped' },
};

export function addRecoveryCommands(groups: Command): void {
  for (const [verb, { summary, done }] of Object.entries(FREEINGS)) {
    const free = async (session: Session, group: string, topic: string, { ofTenant, offset }: Flags): Promise<void> => {
      const path = route`/v1/groups/${group}/topics/${topic}/${verb}`;
      const freed = await session.remote.call<FreedTopic>('POST', path, { query: { tenant: ofTenant, offset } });
      await session.done(freed, `${done} ${freed.topic} #${freed.offset}.`);
    };
    subcommand(groups, `${verb} <group> <topic>`, summary)
      .option('--offset <n>', 'only if this message holds the topic up', wholeNumber('--offset', 0))
      .option(...OF_TENANT)
      .action(action(free));
  }
  subcommand(groups, 'redrive <group>', "deliver the group's dead letters again, to this group alone")
    .option('--topics <list>', 'only those from these topics or patterns', listed)
    .option('--filter <expression>', 'only those that match')
    .option(...OF_TENANT)
    .action(action(redrive));
}

async function redrive(
  session: Session,
  group: string,
  { ofTenant, topics, filter }: Flags & RedriveRequest,
): Promise<void> {
  const answer = await session.remote.call<{ redriven: number }>('POST', route`/v1/groups/${group}/redrive`, {
    query: { tenant: ofTenant },
    body: { topics, filter },
  });
  await session.done(answer, `Redrove ${counted(answer.redriven, 'dead letter')}.`);
}
