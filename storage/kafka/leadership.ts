/**
 * Checks that a broker still leads a partition. A leader that is cut off from its cluster goes on answering with its
 * old end offset, while its successor takes writes.
 *
 * A successor's acknowledged write is on `min.insync.replicas` other replicas, which all know of the newer epoch. So
 * there is no such write if enough followers, asked after the call began, know of no newer epoch.
 */
import type { Connection, metadataV8 } from '@platformatic/kafka';
import { brokerCodeOf } from '../api/kafka-errors.js';
import { leastInSync } from './config-rules.js';
import { describeTopic, LATEST, listOffset, partitionIn } from './requests.js';

interface Question {
  topic: string;
  /** The partition as our metadata last described it. */
  known: metadataV8.MetadataResponsePartition;
  leader: Connection;
  connect(broker: number): Promise<Connection>;
}

/** What a follower answers if it is at our epoch, or behind it. */
const NO_NEWER_EPOCH = ['NOT_LEADER_OR_FOLLOWER', 'UNKNOWN_LEADER_EPOCH'];

export async function confirmLeader(question: Question): Promise<void> {
  const { leaderId, replicaNodes, isrNodes } = question.known;
  const needed = replicaNodes.length - leastInSync(replicaNodes.length);
  if (needed === 0) return;
  const answers = isrNodes.filter((id) => id !== leaderId).map((id) => askFollower(question, id));
  if (answers.length < needed) await Promise.all([...answers, checkNoneJoined(question)]);
  else await (needed === 1 ? Promise.any(answers) : Promise.all(answers));
}

async function askFollower({ topic, known, connect }: Question, broker: number): Promise<void> {
  try {
    await listOffset(await connect(broker), topic, known.partitionIndex, LATEST, known.leaderEpoch);
  } catch (error) {
    if (!NO_NEWER_EPOCH.includes(brokerCodeOf(error) ?? '')) throw error;
  }
}

/** Only a replica that is in sync can take over, so asking all of those is enough, if the leader knows of no others. */
async function checkNoneJoined({ topic, known, leader }: Question): Promise<void> {
  const { isrNodes } = partitionIn(await describeTopic(leader, topic), known.partitionIndex);
  if (isrNodes.some((id) => !known.isrNodes.includes(id))) {
    throw new Error(`The replicas of Kafka partition ${known.partitionIndex} have changed`);
  }
}
