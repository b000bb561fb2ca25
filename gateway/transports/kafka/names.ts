/** Checks the topics' names in Kafka's requests. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { isKafkaName, KAFKA_NAME_RULE } from '../../core/api/kafka-names.js';

export { isKafkaName };

export function requireKafkaName(name: string): void {
  if (isKafkaName(name)) return;
  const message = `${quote(name)} is not a name that Kafka clients can use here. ${KAFKA_NAME_RULE}.`;
  throw new TopicmuxError('invalid_topic', message);
}
