/** Uses the types that openapi-typescript has generated beside this file. */
import createClient from 'openapi-fetch';
import type { paths } from './topicmux.js';

export async function work(baseUrl: string, key: string) {
  const client = createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${key}` } });
  const header = { 'Topicmux-Tenant': 'acme' };
  const topic = { header, path: { topic: 'orders.1' } };
  const group = { header, path: { group: 'billing' } };

  const published = await client.POST('/v1/topics/{topic}/messages', { params: topic, body: 'paid' });
  const read = await client.GET('/v1/topics/{topic}/messages', { params: { ...topic, query: { from: 'earliest' } } });
  await client.PUT('/v1/groups/{group}', { params: group, body: { topics: ['orders.*'] } });
  const pulled = await client.POST('/v1/groups/{group}/pull', { params: group, body: { wait: '30s' } });
  return {
    published: published.data?.topic,
    read: typeof read.data === 'object' && read.data.messages.map(({ data }) => data),
    pulled: pulled.data?.messages.map(({ topic, attempt }) => [topic, attempt]),
  };
}
