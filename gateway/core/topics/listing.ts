/**
 * One page of a tenant's topics, merged from every partition in byte order.
 *
 * Invariant: a name outside the caller's grants and memberships appears nowhere in the answer, `next` included.
 */
import { literalPrefix } from '../../../sdk/protocol/names.js';
import type { TopicRange, TopicState } from '../../../storage/api/partition.js';
import type { Action, Caller } from '../api/caller.js';
import { Identity } from '../auth/identity.js';
import type { ControlPlane } from '../control/control-plane.js';
import type { IdCipher } from '../control/id-cipher.js';
import { invalidAfter } from '../operations/schemas.js';

/** Either of these lets a caller see that a topic exists, and its counts. */
export const SEEING_ACTIONS: Action[] = ['subscribe', 'manage'];
/** How many times one request asks the partitions, if the caller's grants keep hiding what they return. */
const MAX_ROUNDS = 16;
const MIN_TOPICS_PER_FILTERED_ROUND = 256;
/** The prefix of an encrypted `next`. No topic name begins with it. */
const ENCRYPTED = '*';

type Parts = Pick<ControlPlane, 'store' | 'cipher'>;

export interface TopicSearch {
  /** In byte order, and without overlap. */
  prefixes: string[];
  shows(topic: string): boolean;
  /** If it is given, only that subject's memberships are searched. */
  subjectHash?: string;
}

interface TopicsFound {
  states: TopicState[];
  next: string | null;
}

export function canSee(caller: Caller, topic: string): boolean {
  return SEEING_ACTIONS.some((action) => caller.allows(action, topic));
}

export function compareBytes(one: string, other: string): number {
  return Buffer.compare(Buffer.from(one), Buffer.from(other));
}

/** A `next` that continues after a name which the caller may not see. */
export function hideAfter(cipher: IdCipher, tenant: number, topic: string): string {
  return ENCRYPTED + cipher.encrypt(tenant, topic);
}

/** The name that a listing of topics continues after. */
export function readAfter(cipher: IdCipher, tenant: number, given: string | undefined): string | undefined {
  const after = given?.normalize('NFC') || undefined;
  if (!after?.startsWith(ENCRYPTED)) return after;
  const hidden = cipher.decrypt(tenant, after.slice(ENCRYPTED.length));
  if (hidden === undefined) throw invalidAfter();
  return hidden;
}

/** Prefixes, in order and without overlap, that between them hold every topic that the caller could be shown. */
function prefixesFor(caller: Caller, prefix: string): string[] {
  const { grants } = Identity.of(caller);
  if (!grants) return [prefix];
  const candidates = SEEING_ACTIONS.flatMap((action) => grants.patterns(action))
    .map(literalPrefix)
    .filter((granted) => granted.startsWith(prefix) || prefix.startsWith(granted))
    .map((granted) => (granted.length > prefix.length ? granted : prefix));
  return withoutOverlap(candidates);
}

/** In byte order. */
export function withoutOverlap(candidates: string[]): string[] {
  const prefixes: string[] = [];
  for (const candidate of candidates.sort(compareBytes)) {
    if (prefixes.length === 0 || !candidate.startsWith(prefixes[prefixes.length - 1])) prefixes.push(candidate);
  }
  return prefixes;
}

function inOrder(states: TopicState[]): TopicState[] {
  return states
    .map((state) => ({ state, name: Buffer.from(state.topic) }))
    .sort((one, other) => Buffer.compare(one.name, other.name))
    .map(({ state }) => state);
}

export function listTopics(
  plane: Parts,
  caller: Caller,
  range: { prefix: string; after: string | undefined; limit: number },
): Promise<TopicsFound> {
  const tenant = caller.tenant.id;
  const prefix = range.prefix.normalize('NFC');
  const searches: TopicSearch[] = [{ prefixes: prefixesFor(caller, prefix), shows: (topic) => canSee(caller, topic) }];
  if (caller.member) {
    const subjectHash = plane.store.keyedHash(tenant, caller.subject as string);
    const shows = (topic: string): boolean => caller.allowsAsMember('subscribe', topic) && !canSee(caller, topic);
    searches.push({ prefixes: [prefix], shows, subjectHash });
  }
  return searchTopics(plane, tenant, searches, { ...range, filtered: !caller.unrestricted });
}

/** No two searches may show the same topic. `overtakenSince` has a sequence for each partition. */
export async function searchTopics(
  { store, cipher }: Parts,
  tenant: number,
  searches: TopicSearch[],
  range: { after: string | undefined; limit: number; filtered: boolean; overtakenSince?: number[] },
): Promise<TopicsFound> {
  const page = { ...range, after: readAfter(cipher, tenant, range.after) };
  const merge = async (part: TopicRange, subjectHash: string | undefined): Promise<TopicState[]> => {
    const lists = store.partitions.map((partition, index) =>
      partition.listTopics(tenant, { ...part, overtakenSince: range.overtakenSince?.[index] }, subjectHash),
    );
    return inOrder((await Promise.all(lists)).flat()).slice(0, part.limit);
  };
  const results = await Promise.all(
    searches.map(({ prefixes, shows, subjectHash }) =>
      search(prefixes, page, shows, (part) => merge(part, subjectHash)),
    ),
  );
  const [stoppedAt] = results.flatMap((result) => result.stoppedAt ?? []).sort(compareBytes);
  const states = inOrder(results.flatMap((result) => result.states)).filter(
    ({ topic }) => stoppedAt === undefined || compareBytes(topic, stoppedAt) <= 0,
  );
  if (states.length > range.limit) return { states: states.slice(0, range.limit), next: states[range.limit - 1].topic };
  return { states, next: stoppedAt === undefined ? null : hideAfter(cipher, tenant, stoppedAt) };
}

/** Finds one topic more than the page shows, if there are so many. With `stoppedAt`, it gave up at that name. */
async function search(
  prefixes: string[],
  page: { after: string | undefined; limit: number; filtered: boolean },
  shows: (topic: string) => boolean,
  list: (range: TopicRange) => Promise<TopicState[]>,
): Promise<{ states: TopicState[]; stoppedAt?: string }> {
  const limit = Math.max(page.limit + 1, page.filtered ? MIN_TOPICS_PER_FILTERED_ROUND : 0);
  const states: TopicState[] = [];
  let { after } = page;
  let rounds = 0;

  for (const prefix of prefixes) {
    if (after !== undefined && !after.startsWith(prefix) && compareBytes(after, prefix) > 0) continue;
    for (let more = true; more; ) {
      const found = await list({ prefix, after, limit });
      states.push(...found.filter(({ topic }) => shows(topic)));
      if (states.length > page.limit) return { states };
      more = found.length === limit;
      if (!more) continue;
      after = found[limit - 1].topic;
      if (++rounds === MAX_ROUNDS) return { states, stoppedAt: after };
    }
  }
  return { states };
}
