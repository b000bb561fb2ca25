/**
 * Finds out which of the messages on screen have since been deleted, replaced or expired. No subscription tells that.
 *
 * A topic's description settles most cases, and carries no payload. A message is read again only if its topic has
 * holes, and only when those may have changed, or while a deletion hides messages that are not holes yet.
 */
import { useRef } from 'preact/hooks';
import type { Client, Message, TopicInfo } from '../../../sdk/index.js';
import { type Loaded, unlessMissing, useLoad } from './loading.js';
import { useSession } from './session.js';

export type Place = Pick<Message, 'topic' | 'generation' | 'offset'>;

const CHECK_MS = 2000;

/** Undefined if that offset holds no message, or the topic is no longer of that generation. */
export async function readOne(
  client: Client,
  { topic, generation, offset }: Omit<Place, 'generation'> & Partial<Place>,
  signal: AbortSignal,
): Promise<Message | undefined> {
  const [found] = (await unlessMissing(client.read(topic, { last: 1, before: offset + 1, signal })))?.messages ?? [];
  return found?.offset === offset && (generation ?? found.generation) === found.generation ? found : undefined;
}

/** Calls `removed` with those of `shown` that are gone. A place must stay the same object while it is shown. */
export function useRemovals<T extends Place>(shown: T[], removed: (gone: T[]) => void): Loaded<void> {
  const { client } = useSession();
  const latest = useRef({ shown, removed });
  latest.current = { shown, removed };
  /** The first offset and the number of holes that each message's topic had when the message was last read. */
  const readAt = useRef(new WeakMap<T, string>());

  const isStored = async (place: T, info: TopicInfo | undefined, signal: AbortSignal): Promise<boolean> => {
    if (info?.generation !== place.generation || place.offset < info.firstOffset) return false;
    const holes = info.nextOffset - info.firstOffset - info.messages;
    const shape = `${info.firstOffset} ${holes}`;
    if (!info.deleting && (holes === 0 || readAt.current.get(place) === shape)) return true;
    if (!(await readOne(client, place, signal))) return false;
    readAt.current.set(place, shape);
    return true;
  };
  const check = async (signal: AbortSignal): Promise<void> => {
    const places = latest.current.shown;
    const topics = [...new Set(places.map(({ topic }) => topic))];
    const infos = await Promise.all(topics.map((topic) => unlessMissing(client.topics.describe(topic, { signal }))));
    const stored = await Promise.all(places.map((each) => isStored(each, infos[topics.indexOf(each.topic)], signal)));
    const gone = places.filter((_, index) => !stored[index]);
    if (gone.length > 0) latest.current.removed(gone);
  };
  return useLoad(check, [client], CHECK_MS);
}
