/** Kafka used in two ways: a real topic for each topic, and one shared topic with the topic's name as the key. */
import { defaultPartitioner } from '@platformatic/kafka';
import { SIDE_TOPICS } from '../plan.js';
import { isPaid, openKafka } from './kafka-client.js';
import { kafkaServer, producerPerformance, SHARED_TOPIC } from './kafka-server.js';

/** As many as topicmux has by default. */
const SHARED_PARTITIONS = 4;
const NO_CROWD = 'not run: consumers are a few back-end processes';

export const kafkaTopics = {
  ...kafkaServer,
  name: 'kafka-topics',
  title: 'Kafka, real topics',
  notes: {
    replay: 'The client lists the topics, reads those that match, and filters.',
    group: 'Offsets are committed once a second, not for each message.',
  },
  cannot: (workload) => workload === 'fan-out' && NO_CROWD,

  async connect(port) {
    const kafka = openKafka(port);
    const createTopics = (topics) => kafka.createTopics(topics, 1);
    const under = async (prefix) => (await kafka.admin.listTopics()).filter((topic) => topic.startsWith(prefix));
    return {
      setUp: () => createTopics(Object.values(SIDE_TOPICS)),
      createTopics,
      publish: (topic, paid) => kafka.publish(topic, undefined, paid),
      count: async () => kafka.count(await under('')),
      history: (topic) => kafka.read([topic]),
      replay: async (prefix) => kafka.read(await under(prefix), { keep: isPaid }),
      group: async (prefix) => kafka.group(await under(prefix)),
      remove: (topic) => kafka.admin.deleteTopics({ topics: [topic] }),
      removeAll: async (prefix) => kafka.admin.deleteTopics({ topics: await under(prefix) }),
      left: async (prefix) => (await under(prefix)).length,
      close: kafka.close,
    };
  },

  async listen(port, topic, onMessage) {
    const kafka = openKafka(port);
    await kafka.follow(topic, 0, onMessage);
    return kafka.close;
  },
};

const partitionOf = (key) => defaultPartitioner(undefined, key) % SHARED_PARTITIONS;

export const kafkaShared = {
  ...kafkaServer,
  name: 'kafka-shared',
  title: 'Kafka, shared topic',
  notes: {
    create: 'A key is not created, so this is plain publishing.',
    history: "The client reads the key's whole partition.",
    replay: 'The client reads everything.',
    group: kafkaTopics.notes.group,
  },
  cannot: (workload) => ({ 'fan-out': NO_CROWD, delete: 'cannot, unless each key keeps one message' })[workload],
  native: producerPerformance,

  async connect(port) {
    const kafka = openKafka(port);
    return {
      setUp: () => kafka.createTopics([SHARED_TOPIC], SHARED_PARTITIONS),
      publish: (topic, paid) => kafka.publish(SHARED_TOPIC, Buffer.from(topic), paid),
      count: () => kafka.count([SHARED_TOPIC]),
      history(topic) {
        const key = Buffer.from(topic);
        return kafka.read([SHARED_TOPIC], { partitions: [partitionOf(key)], keep: (record) => key.equals(record.key) });
      },
      replay: (prefix) =>
        kafka.read([SHARED_TOPIC], { keep: (record) => isPaid(record) && record.key.toString().startsWith(prefix) }),
      group: () => kafka.group([SHARED_TOPIC]),
      close: kafka.close,
    };
  },

  async listen(port, topic, onMessage) {
    const kafka = openKafka(port);
    const key = Buffer.from(topic);
    await kafka.follow(SHARED_TOPIC, partitionOf(key), (record) => key.equals(record.key) && onMessage());
    return kafka.close;
  },
};
