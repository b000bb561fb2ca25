/**
 * One page of a tenant's topics, merged from every partition in byte order.
 *
 * Invariant: a name outside the caller's grants appears nowhere in the answer, `next` included.
 */
import { literalPrefix } from '../../../sdk/protocol/names.js';
import type { Partition, TopicState } from '../../../storage/api/partition.js';
import type { Action, Caller } from '../api/caller.js';
import { Identity } from '../auth/identity.js';
import type { ControlPlane } from '../control/control-plane.js';
import { invalidAfter } from '../operations/schemas.js';

/** Either of these lets a caller see that a topic exists, and its counts. */
const SEEING_ACTIONS: Action[] = ['subscribe', 'manage'];
/** How many times one request asks the partitions, if the caller's grants keep hiding what they return. */
const MAX_ROUNDS = 16;
const MIN_TOPICS_PER_FILTERED_ROUND = 256;
/** The prefix of an encrypted `next`. No topic name begins with it. */
const ENCRYPTED = '*';

export function canSee(caller: Caller, topic: string): boolean {
  return SEEING_ACTIONS.some((action) => caller.allows(action, topic));
}

function compareBytes(one: string, other: string): number {
  return Buffer.compare(Buffer.from(one), Buffer.from(other));
}

/** Prefixes, in order and without overlap, that between them hold every topic that the caller could be shown. */
function prefixesFor(caller: Caller, prefix: string): string[] {
  const { grants } = Identity.of(caller);
  if (!grants) return [prefix];
  const prefixes: string[] = [];
  const candidates = SEEING_ACTIONS.flatMap((action) => grants.patterns(action))
    .map(literalPrefix)
    .filter((granted) => granted.startsWith(prefix) || prefix.startsWith(granted))
    .map((granted) => (granted.length > prefix.length ? granted : prefix));
  for (const candidate of candidates.sort(compareBytes)) {
    if (prefixes.length === 0 || !candidate.startsWith(prefixes[prefixes.length - 1])) prefixes.push(candidate);
  }
  return prefixes;
}

async function merge(
  partitions: readonly Partition[],
  ...request: Parameters<Partition['listTopics']>
): Promise<TopicState[]> {
  const lists = await Promise.all(partitions.map((partition) => partition.listTopics(...request)));
  return lists
    .flat()
    .map((state) => ({ state, name: Buffer.from(state.topic) }))
    .sort((one, other) => Buffer.compare(one.name, other.name))
    .slice(0, request[1].limit)
    .map(({ state }) => state);
}

export async function listTopics(
  { store, cipher }: Pick<ControlPlane, 'store' | 'cipher'>,
  caller: Caller,
  range: { prefix: string; after: string | undefined; limit: number },
): Promise<{ states: TopicState[]; next: string | null }> {
  const tenant = caller.tenant.id;
  let after = range.after?.normalize('NFC') || undefined;
  if (after?.startsWith(ENCRYPTED)) {
    after = cipher.decrypt(tenant, after.slice(ENCRYPTED.length));
    if (after === undefined) throw invalidAfter();
  }
  // One more than the page shows whether another follows.
  const limit = Math.max(range.limit + 1, caller.unrestricted ? 0 : MIN_TOPICS_PER_FILTERED_ROUND);
  const states: TopicState[] = [];
  let rounds = 0;

  for (const prefix of prefixesFor(caller, range.prefix.normalize('NFC'))) {
    if (after !== undefined && !after.startsWith(prefix) && compareBytes(after, prefix) > 0) continue;
    for (let more = true; more; ) {
      const found = await merge(store.partitions, tenant, { prefix, after, limit });
      states.push(...found.filter(({ topic }) => canSee(caller, topic)));
      if (states.length > range.limit)
        return { states: states.slice(0, range.limit), next: states[range.limit - 1].topic };
      more = found.length === limit;
      if (!more) continue;
      after = found[limit - 1].topic;
      if (++rounds === MAX_ROUNDS) return { states, next: ENCRYPTED + cipher.encrypt(tenant, after) };
    }
  }
  return { states, next: null };
}
