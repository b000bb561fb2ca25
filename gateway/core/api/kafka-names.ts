/** The names that both Kafka and topicmux can spell. */
const MAX_NAME_LENGTH = 249;
const NAME = /^[\w-]+(?:\.[\w-]+)*$/;

export const KAFKA_NAME_RULE = `Use up to ${MAX_NAME_LENGTH} ASCII letters, digits, "_" and "-", with single dots between them`;

export function isKafkaName(name: string): boolean {
  return name.length <= MAX_NAME_LENGTH && NAME.test(name);
}
