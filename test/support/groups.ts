/** A gateway whose clock can jump, with one group on it, driven over HTTP. Call these inside a test. */

import { JumpingClock } from './clock.js';
import { startTestGateway } from './gateway.js';
import type { Http } from './http.js';
import { ok, publish } from './requests.js';

export function groupAt(http: Http, name = 'workers') {
  const path = `/v1/groups/${name}`;
  const settle =
    (verb: string) =>
    async (messages, details = {}) => {
      const deliveries = [messages].flat().map((message) => message.delivery ?? message);
      const { body } = await http.post(`${path}/${verb}`, { deliveries, ...details });
      return body.results?.map((result) => result.error?.code ?? 'ok') ?? body.error.code;
    };
  const pull = async (request = {}) => (await ok(http.post(`${path}/pull`, request))).messages;
  const ack = settle('ack');
  return {
    path,
    pull,
    ack,
    nack: settle('nack'),
    extend: settle('extend'),
    release: settle('release'),
    put: (config) => ok(http.put(path, { topics: ['orders.*'], ...config })),
    info: () => ok(http.get(path)),
    stuck: async () => (await ok(http.get(`${path}/topics`))).topics,
    /** Pulls and acks until nothing comes. */
    async drain(limit = 1000) {
      const all = [];
      for (let messages = await pull({ limit }); messages.length > 0; messages = await pull({ limit })) {
        all.push(...messages);
        await ack(messages);
      }
      return all;
    },
  };
}

export async function startGroup(config = {}, options = {}) {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock, heartbeat: '1d', ...options });
  const group = groupAt(gateway.http);
  // Most tests want a retry at once. Those about pauses give a backoff, or undefined for the default.
  await group.put({ backoff: [], ...config });
  /** Publishes `count` messages to each of the topics, which are given without their `orders.`. */
  const fill = (names: string | string[], count = 1) =>
    publish(
      gateway.http,
      Array.from({ length: count }, (_, data) =>
        [names].flat().map((name) => ({ topic: `orders.${name}`, data })),
      ).flat(),
    );
  return { ...gateway, clock, group, fill };
}

/** Such as `a0`, and for a second attempt `a0#2`. Topics come in name order, and each one's as they were given. */
export function labels(messages) {
  return messages
    .toSorted((one, other) => one.topic.localeCompare(other.topic))
    .map(
      ({ topic, offset, attempt = 1 }) => `${topic.replace('orders.', '')}${offset}${attempt > 1 ? `#${attempt}` : ''}`,
    );
}

export const names = (count: number, prefix = 't') => Array.from({ length: count }, (_, index) => `${prefix}${index}-`);
