/** `topicmux kafka-groups`: watching, moving and deleting the consumer groups of Kafka's clients. */
import type { Command } from 'commander';
import type { KafkaGroupOffset, KafkaGroupSummary, KafkaSeekPreview } from '../../../sdk/protocol/kafka-groups.js';
import { count, counted, kafkaLag, kafkaPassedOver } from '../../codec/readable.js';
import { route } from '../client/remote.js';
import {
  action,
  clientCommand,
  type ListOptions,
  listCommand,
  type Session,
  subcommand,
  withListFlags,
} from '../client/session.js';
import { confirm } from '../client/usage.js';

export function addKafkaGroupsCommand(program: Command): void {
  const groups = clientCommand(program, 'kafka-groups', "show, move and delete the consumer groups of Kafka's clients");
  listCommand(groups, 'list groups with their lag').action(action(listGroups));
  withListFlags(subcommand(groups, 'offsets <group>', "list a group's offset and lag in each topic")).action(
    action(listOffsets),
  );
  subcommand(groups, 'seek <group> <from>', 'move a group without members to earliest, latest or a time')
    .option('--topic <name>', 'only in this topic or view. In a topic, <from> can be an offset')
    .option('-y, --yes', 'do not ask first')
    .action(action(seek));
  subcommand(groups, 'delete <group>', 'remove a group without members and its offsets, but no message')
    .option('-y, --yes', 'do not ask first')
    .action(action(remove));
}

function listGroups(session: Session, flags: ListOptions): Promise<void> {
  return session.list<'groups', KafkaGroupSummary>(flags, {
    path: '/v1/kafka-groups',
    name: 'groups',
    empty: 'No Kafka groups. One appears when a consumer joins it or commits.',
    columns: [
      { title: 'group', value: ({ group }) => group },
      { title: 'state', value: ({ state }) => state },
      { title: 'members', value: ({ memberCount }) => count(memberCount), figure: true },
      { title: 'lag', value: kafkaLag, figure: true },
    ],
  });
}

function listOffsets(session: Session, group: string, flags: ListOptions): Promise<void> {
  return session.list<'offsets', KafkaGroupOffset>(flags, {
    path: route`/v1/kafka-groups/${group}`,
    name: 'offsets',
    empty: 'The group has committed no offsets.',
    columns: [
      { title: 'topic', value: ({ topic }) => topic },
      { title: 'partition', value: ({ partition }) => String(partition), figure: true },
      { title: 'offset', value: ({ offset }) => String(offset), figure: true },
      { title: 'end', value: ({ nextOffset }) => String(nextOffset), figure: true },
      { title: 'lag', value: kafkaLag, figure: true },
    ],
  });
}

async function seek(
  session: Session,
  group: string,
  from: string,
  { topic, yes }: { topic?: string; yes?: boolean },
): Promise<void> {
  const path = route`/v1/kafka-groups/${group}/seek`;
  await confirm(yes, async () => {
    const passed = kafkaPassedOver(
      await session.remote.call<KafkaSeekPreview>('GET', path, { query: { from, topic } }),
    );
    return `This moves ${group} to ${from} in ${topic ?? 'its topics'}. It passes over ${passed}.`;
  });
  const answer = await session.remote.call<{ moved: number }>('POST', path, { body: { from, topic } });
  await session.done(answer, `Set ${counted(answer.moved, 'offset')} of the Kafka group ${group}.`);
}

async function remove(session: Session, group: string, { yes }: { yes?: boolean }): Promise<void> {
  await confirm(yes, () => `This removes the Kafka group ${group}, and forgets its offsets.`);
  const answer = await session.remote.call<object>('DELETE', route`/v1/kafka-groups/${group}`);
  await session.done(answer, `Removed the Kafka group ${group}.`);
}
