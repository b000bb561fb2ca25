/** What a change of settings would remove, in words. A change that tightens no limit gets no warning. */
import type { Grants, Listing, Policy, TopicInfo } from '../../sdk/protocol/api.js';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { covers, literalPrefix, overlap } from '../../sdk/protocol/names.js';
import { bytes, count, counted, span } from './readable.js';
import { inEffect, isTighter, labelOf, REMOVING, type Removing, type Settings, settingsOf, shown } from './settings.js';

type Abortable = { signal?: AbortSignal };
type PageQuery = Abortable & { after?: string; limit: number };

/** The part of the SDK's client that a warning needs. */
export interface Lookups {
  topics: {
    policies(topic: string, options: Abortable): Promise<{ policies: Policy[] }>;
    list(query: PageQuery & { prefix?: string }): Promise<Listing<'topics', TopicInfo>>;
  };
  policies: { list(query: PageQuery): Promise<Listing<'policies', Policy>> };
  read(topic: string, query: Abortable & { from: string; limit: number }): Promise<{ messages: { offset: number }[] }>;
}

/** The most names that a warning looks through, so that it appears without delay. */
const SURVEYED_TOPICS = 5000;
const PAGE_ITEMS = 1000;

function effectOf(name: Removing, settings: Settings): string {
  const limit = shown(name, settings);
  const effects = {
    maxAge: `Messages older than ${limit} expire`,
    maxMessages: `All but the newest ${limit} of a topic's messages expire`,
    maxBytes: `The oldest messages expire until a topic fits in ${limit}`,
    idleTtl: `A topic is deleted after ${limit} without a publish`,
    compact: "All but each key's newest message are removed, and a message without a key is refused",
  };
  return effects[name];
}

/** `own` is what the topic's own settings are to become. */
export async function removalsFromTopic(
  client: Lookups,
  info: TopicInfo,
  own: Settings,
  signal?: AbortSignal,
): Promise<string[]> {
  const { policies } = await client.topics.policies(info.topic, { signal });
  const next = inEffect([own, ...policies.map(settingsOf)]);
  const tighter = REMOVING.filter((name) => isTighter(name, next, settingsOf(info.effectiveConfig)));
  const sentence = async (name: Removing): Promise<string> => {
    const atOnce = name === 'compact' ? undefined : await AT_ONCE[name](info, next[name] as number, client, signal);
    return `${effectOf(name, next)}${atOnce ? `: ${atOnce}` : ''}.`;
  };
  return Promise.all(tighter.map(sentence));
}

type AtOnce = (info: TopicInfo, limit: number, client: Lookups, signal?: AbortSignal) => Promise<string | undefined>;

function share(removed: number, { messages }: TopicInfo): string {
  return removed > 0 ? `${count(Math.min(removed, messages))} of ${counted(messages, 'message')} now` : 'none now';
}

const AT_ONCE: Record<Exclude<Removing, 'compact'>, AtOnce> = {
  async maxAge(info, limitMs, client, signal) {
    try {
      const from = new Date(Math.max(0, Date.now() - limitMs)).toISOString();
      const [kept] = (await client.read(info.topic, { from, limit: 1, signal })).messages;
      const offsets = (kept?.offset ?? info.nextOffset) - info.firstOffset;
      const hasHoles = info.nextOffset - info.firstOffset > info.messages;
      return `${offsets > 0 && hasHoles ? 'up to ' : ''}${share(offsets, info)}`;
    } catch (error) {
      // A key may manage a topic that it cannot read.
      if (error instanceof TopicmuxError) return undefined;
      throw error;
    }
  },
  maxMessages: async (info, limit) => share(info.messages - limit, info),
  maxBytes: async (info, limit) =>
    info.bytes > limit ? `at least ${bytes(info.bytes - limit)} of ${bytes(info.bytes)} now` : 'none now',
  async idleTtl({ lastPublishAt, createdAt }, limitMs) {
    const leftMs = (lastPublishAt ?? createdAt) + limitMs - Date.now();
    return leftMs > 0 ? `this one in ${span(leftMs)}` : 'this one now';
  },
};

/** A policy that is new has no `previous` settings, and one that is to be deleted has no `next`. */
export async function removalsByPolicy(
  { client, grants }: { client: Lookups; grants: Grants | null },
  pattern: string,
  { previous = {}, next = {} }: { previous?: Settings; next?: Settings },
  signal?: AbortSignal,
): Promise<string[]> {
  const says = REMOVING.filter((name) => isTighter(name, next, previous)).map((name) => `${effectOf(name, next)}.`);
  // A setting that is dropped may have been holding off another policy's limit.
  const dropped = REMOVING.filter((name) => next[name] === undefined && previous[name] !== undefined);
  if (dropped.length > 0) {
    const others = await policiesBehind(client, pattern, signal);
    for (const name of dropped) {
      const other = others.find((policy) => isTighter(name, settingsOf(policy), previous));
      if (other) says.push(`${effectOf(name, settingsOf(other))}, where the policy ${other.pattern} takes over.`);
    }
    if (grants !== null && !grants.manage?.includes('**')) {
      says.push(`A policy that this key cannot see may set a tighter limit: ${dropped.map(labelOf).join(', ')}.`);
    }
  }
  const reach = says.length > 0 ? await reachOf(client, pattern, signal) : undefined;
  return reach ? [...says, reach] : [];
}

/** The other policies that share topics with this one. Those that lie within it have the first say already. */
async function policiesBehind(client: Lookups, pattern: string, signal?: AbortSignal): Promise<Policy[]> {
  const found: Policy[] = [];
  for (let after: string | null | undefined; after !== null; ) {
    const { policies, next } = await client.policies.list({ after, limit: PAGE_ITEMS, signal });
    found.push(...policies.filter((other) => overlap(pattern, other.pattern) && !covers(pattern, other.pattern)));
    after = next;
  }
  return found;
}

/** Undefined if no topic matches. */
async function reachOf(client: Lookups, pattern: string, signal?: AbortSignal): Promise<string | undefined> {
  const prefix = literalPrefix(pattern) || undefined;
  const matches: TopicInfo[] = [];
  let after: string | null | undefined;
  for (let asked = 0; after !== null && asked < SURVEYED_TOPICS; asked += PAGE_ITEMS) {
    const { topics, next } = await client.topics.list({ prefix, after, limit: PAGE_ITEMS, signal });
    matches.push(...topics.filter(({ topic }) => covers(pattern, topic)));
    after = next;
  }
  if (matches.length === 0) return after === null ? undefined : 'There are too many topics to count those that match.';
  const messages = matches.reduce((sum, info) => sum + info.messages, 0);
  const total = `${after === null ? '' : 'at least '}${counted(matches.length, 'topic')}`;
  const examples = matches.slice(0, 3).map(({ topic }) => topic);
  const reach = `${pattern} matches ${total} with ${counted(messages, 'message')}, such as ${examples.join(', ')}`;
  return `${reach}. A topic's own setting, or a more specific policy's, comes first.`;
}
