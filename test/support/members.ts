/** Members' tokens, and changes of memberships, over HTTP. */
import type { Http } from './http.js';
import { ok } from './requests.js';

export async function memberToken(http: Http, subject: string, grants?: object): Promise<string> {
  return (await ok(http.post('/v1/tokens', { subject, ttl: '1h', member: true, grants }))).token;
}

const pathOf = (subject: string, topic: string) => `/v1/subjects/${subject}/topics/${topic}`;

export const addMember = (http: Http, subject: string, topic: string, terms = {}) =>
  ok(http.put(pathOf(subject, topic), terms));

export const removeMember = (http: Http, subject: string, topic: string) => ok(http.delete(pathOf(subject, topic)));

export async function addToAll(http: Http, subject: string, topics: string[]) {
  for (let first = 0; first < topics.length; first += 1000) {
    await ok(
      http.post('/v1/memberships', { add: topics.slice(first, first + 1000).map((topic) => ({ subject, topic })) }),
    );
  }
}
