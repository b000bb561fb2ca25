/** Puts each run of one topic's answers under its name, which is how Kafka's responses are laid out. */
export function byTopic<T extends { topic: string }>(answers: T[]): { name: string; partitions: T[] }[] {
  const topics: { name: string; partitions: T[] }[] = [];
  for (const answer of answers) {
    const last = topics.at(-1);
    if (last?.name === answer.topic) last.partitions.push(answer);
    else topics.push({ name: answer.topic, partitions: [answer] });
  }
  return topics;
}
