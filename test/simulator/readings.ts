/** Reads, and what the model allows them to return. */
import { covers } from '../../sdk/protocol/names.js';
import { isOlderImport, type MessageFields, type StoredMessage } from '../../storage/api/message.js';
import type { ManyRead, Partition, TopicRead, TopicSlice, TopicState } from '../../storage/api/partition.js';
import type { PartitionModel } from './model.js';
import type { ModelMessage, ModelTopic } from './model-topic.js';
import { demand, demandEqual } from './violation.js';

/** Some messages, and which of the model's the read was meant to cover. */
export interface Reading {
  what: string;
  messages: StoredMessage[];
  spans(message: ModelMessage): boolean;
}

function describe(topic: string, offset: number, timestamp: number, payload: string, fields: MessageFields = {}) {
  const { key, id, publisher, headers, final, origins, replaces, original } = fields;
  const parts = JSON.stringify({ key, id, publisher, headers, final, origins, replaces, original });
  return `${topic}@${offset} at ${timestamp} ${payload.replace(/\.+$/, (dots) => `+${dots.length}`)} ${parts}`;
}

const descriptions = new WeakMap<object, string>();

/** All that a reader can see of a message, as text that is the same for the model's and the store's. */
export function textOf(message: StoredMessage | ModelMessage) {
  const { topic, offset, timestamp, payload, fields } = message;
  const text = descriptions.get(message) ?? describe(topic, offset, timestamp, payload.toString(), fields);
  descriptions.set(message, text);
  return text;
}

export function allMessages(model: PartitionModel) {
  return [...model.topics.values()].flatMap(({ messages }) => messages);
}

export function certainMessages(model: PartitionModel) {
  return [...model.topics.values()].flatMap(({ messages, doubtful }) =>
    messages.filter((m) => !doubtful.has(m.offset)),
  );
}

/** The reading must hold each `required` message that it spans, only `allowed` ones, and each once and in order. */
export function checkReading({ what, messages, spans }: Reading, allowed: ModelMessage[], required: ModelMessage[]) {
  const orders = new Map(allowed.filter(spans).map((message) => [textOf(message), message.order]));
  let previous = 0;
  for (const message of messages) {
    const order = orders.get(textOf(message));
    demand(order, () => `${what} returned what is deleted, expired or was never stored: ${textOf(message)}`);
    demand(order > previous, () => `${what} is out of order at ${textOf(message)}`);
    previous = order;
  }
  const returned = new Set(messages.map(textOf));
  for (const message of required) {
    demand(!spans(message) || returned.has(textOf(message)), () => `${what} has lost ${textOf(message)}`);
  }
}

export async function readTopic(partition: Partition, request: TopicRead): Promise<Reading & { slice: TopicSlice }> {
  const slice = await partition.readTopic(request);
  const { tenant, topic, start, limit } = request;
  const { state, continueOffset: next } = slice;
  const what = `Reading ${JSON.stringify(request)}`;
  const atEnd = !state || next === ('before' in start ? state.firstOffset : state.nextOffset);
  demand(slice.messages.length <= limit, () => `${what} passed its limit`);
  demand(atEnd || slice.messages.length > 0, () => `${what} came back empty before the end`);
  const inRange = ({ offset, timestamp }: ModelMessage) => {
    if ('before' in start) return offset < start.before && (atEnd || offset >= next);
    return ('offset' in start ? offset >= start.offset : timestamp >= start.timeMs) && (atEnd || offset < next);
  };
  const messages = 'before' in start ? slice.messages.toReversed() : slice.messages;
  return { what, messages, slice, spans: (m) => m.tenant === tenant && m.topic === topic && inRange(m) };
}

/** Reads slice after slice to the end of the log. */
export async function readMany(partition: Partition, request: ManyRead, sinceMs?: number): Promise<Reading> {
  const what = `Reading ${JSON.stringify({ ...request, sinceMs })}`;
  const messages: StoredMessage[] = [];
  let after = sinceMs === undefined ? request.after : await partition.position(sinceMs);
  for (let atEnd = false, slices = 0; !atEnd; slices++) {
    const slice = await partition.readMany({ ...request, after });
    demand(slice.messages.length <= request.limit, () => `${what} passed its limit`);
    demand(slice.position >= after && slices < 10_000, () => `${what} makes no progress`);
    messages.push(...slice.messages.filter((message) => !isOlderImport(message, sinceMs)));
    ({ position: after, atEnd } = slice);
  }
  const spans = ({ tenant, topic, timestamp }: ModelMessage) =>
    tenant === request.tenant && timestamp >= (sinceMs ?? 0) && request.topics.some((one) => covers(one, topic));
  return { what, messages, spans };
}

/** For a read of each topic's newest `count`, at rest. */
export function checkNewest(reading: Reading, count: number, model: PartitionModel) {
  const allowed: ModelMessage[] = [];
  const required: ModelMessage[] = [];
  for (const { messages, doubtful } of model.topics.values()) {
    const isCertain = ({ offset }: ModelMessage) => !doubtful.has(offset);
    const oldest = messages.filter(isCertain).at(-count)?.offset ?? 0;
    allowed.push(...messages.filter(({ offset }) => offset >= oldest));
    required.push(...messages.slice(-count).filter(isCertain));
  }
  checkReading(reading, allowed, required);
}

/** Checks all of one topic at rest, and teaches the model its id and its floor, which may then never go back. */
export function checkTopic(model: PartitionModel, topic: ModelTopic | undefined, reading: Reading, state?: TopicState) {
  const { what, messages } = reading;
  demand(topic || !state, () => `${what} found a topic that is deleted, expired or was never made`);
  demand(state || !topic, () => `${what} has lost the topic`);
  if (!topic || !state) return;
  checkReading(
    reading,
    topic.messages,
    topic.messages.filter(({ offset }) => !topic.doubtful.has(offset)),
  );
  model.identify(topic, state.topicId);
  for (const field of ['nextOffset', 'sealed', 'createdAt', 'lastPublishAt', 'settings'] as const) {
    demandEqual(state[field], topic[field], `${what}: ${field}`);
  }
  const floorFits = state.firstOffset >= topic.floor && state.firstOffset <= (messages[0]?.offset ?? state.nextOffset);
  demand(floorFits, () => `${what}: firstOffset is ${state.firstOffset}, and the floor was ${topic.floor}`);

  const offsets = new Set(messages.map(({ offset }) => offset));
  const shown = topic.messages.filter(({ offset }) => offsets.has(offset));
  const bytes = sum(shown.map((message) => message.bytes));
  const within = (field: 'messages' | 'bytes', least: number, slack: number) =>
    demand(
      state[field] >= least && state[field] <= least + slack,
      () => `${what} counts ${state[field]} ${field} for ${least}`,
    );
  within('messages', shown.length, topic.unswept.size);
  within('bytes', bytes, sum([...topic.unswept.values()]));
  const { maxMessages, maxBytes } = model.settingsOf(topic);
  demand(
    shown.length <= (maxMessages ?? Infinity) && bytes <= (maxBytes ?? Infinity),
    () => `${what} is over its retention`,
  );
  for (const { offset, payload, fields } of topic.messages) {
    if (payload !== '' || offsets.has(offset)) continue;
    const hidden = shown.some((other) => other.offset < offset && other.fields.key === fields.key);
    demand(!hidden, () => `${what} dropped the marker at ${offset} before what it hides`);
  }
  topic.raiseFloor(state.firstOffset);
}

export function sum(numbers: number[]) {
  return numbers.reduce((total, number) => total + number, 0);
}
