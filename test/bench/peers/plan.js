/** The work that every system gets: the same names, in the same order, with the same headers. */
import { shuffledTopics } from '../support/load.js';

export const HOST = '127.0.0.1';
export const IN_FLIGHT = 16_384;
/** The topics beside the numbered ones. */
export const SIDE_TOPICS = { warm: 'side.warm', history: 'side.history', live: 'side.live', crowd: 'side.crowd' };
export const ALL_ORDERS = 'orders.';
/** One in a hundred of the numbered topics starts with this. */
export const REGION = 'orders.07.';
/** The header that a replay filters on. */
export const PAID = { type: 'paid' };

const HISTORY_MESSAGES = 1000;
/** Prime, so that every topic gets its share. */
const PAID_EVERY = 7;

export function planFor(topics, scale) {
  const scaled = (size) => Math.max(1, Math.round(size * scale));
  const numbered = shuffledTopics(topics, '');
  const topicOf = (index) => {
    const id = numbered(index);
    return `${ALL_ORDERS}${id.slice(-2)}${id}`;
  };
  const messages = Math.max(scaled(300_000), topics);
  const historyEvery = Math.max(11, Math.floor(messages / HISTORY_MESSAGES) + 1);
  const isHistory = (index) => index % historyEvery === 0;
  const isPaid = (index) => index % PAID_EVERY === 0;
  const countWhere = (published, test) => {
    let count = 0;
    for (let index = 0; index < published; index++) if (test(index)) count++;
    return count;
  };
  return {
    topics,
    messages,
    scaled,
    topicOf,
    /** Sends one message of the main load, among which one topic's history is scattered. */
    send: (client, index) => client.publish(isHistory(index) ? SIDE_TOPICS.history : topicOf(index), isPaid(index)),
    historyAfter: (published) => countWhere(published, isHistory),
    paidInRegionAfter: (published) =>
      countWhere(published, (index) => isPaid(index) && !isHistory(index) && topicOf(index).startsWith(REGION)),
  };
}
