/**
 * A topic's messages, a page at a time and newest first. The address holds the page's place: `before` an offset, `from`
 * one, or `at` the one that the user went to, which is then at the top. With none of them, it is the newest page.
 */
import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { type Client, type TopicInfo, TopicmuxError } from '../../../../sdk/index.js';
import { quote } from '../../../../sdk/protocol/errors.js';
import { counted } from '../../../codec/readable.js';
import { parseTime } from '../../../codec/time.js';
import type { Attempt } from '../action.js';
import { useLoad } from '../loading.js';
import { setParams, useRoute } from '../route.js';
import { useSession } from '../session.js';
import { amountOf, Field, Form, type Values } from './forms.js';
import { Card } from './layout.js';
import { type MessageRow, Messages, rowOf } from './messages.js';
import { Await, Empty } from './states.js';

const REFRESH_MS = 2000;
const PAGE_MESSAGES = 25;

type Place = { before?: number; from?: number; at?: number };

interface Shown {
  rows: MessageRow[];
  /** Each is undefined at its end of the topic. */
  older: Place | undefined;
  newer: Place | undefined;
}

export function offsetIn(params: URLSearchParams, name: string): number | undefined {
  const text = params.get(name) ?? '';
  return /^\d{1,15}$/.test(text) ? Number(text) : undefined;
}

function turnTo({ before, from, at }: Place): void {
  setParams({ before: before?.toString(), from: from?.toString(), at: at?.toString() });
}

/** This and `readForward` go on past a page that is empty before the end, which the API may give. */
async function readBack(client: Client, topic: string, end: number | undefined, signal: AbortSignal): Promise<Shown> {
  const read = (before: number | undefined) => client.read(topic, { last: PAGE_MESSAGES, before, signal });
  let page = await read(end);
  while (page.messages.length === 0 && typeof page.before === 'number') page = await read(page.before);
  return {
    rows: page.messages.map(rowOf).reverse(),
    older: typeof page.before === 'number' ? { before: page.before } : undefined,
    newer: end === undefined || page.upToDate ? undefined : { from: end },
  };
}

async function readForward(client: Client, topic: string, from: number | string, signal: AbortSignal): Promise<Shown> {
  const options = { limit: PAGE_MESSAGES, signal };
  try {
    let page = await client.read(topic, { ...options, from });
    while (page.messages.length === 0 && !page.upToDate)
      page = await client.read(topic, { ...options, cursor: page.cursor });
    const rows = page.messages.map(rowOf).reverse();
    return {
      rows,
      older: typeof from === 'number' && from > 0 ? { before: from } : undefined,
      newer: page.upToDate ? undefined : { from: rows[0].offset + 1 },
    };
  } catch (error) {
    if (!(error instanceof TopicmuxError) || error.code !== 'cursor_expired' || from === 'earliest') throw error;
    return readForward(client, topic, 'earliest', signal);
  }
}

/** An offset, perhaps as the console prints it, or a time, which stands for the first message from then on. */
async function findOffset(client: Client, topic: string, typed: string, signal: AbortSignal): Promise<number> {
  const wanted = amountOf(typed.replace(/^#/, ''));
  if (typeof wanted === 'number') {
    const { firstOffset, nextOffset } = await client.topics.describe(topic, { signal });
    if (wanted >= nextOffset) throw new Error(`The topic has not reached offset ${wanted}. Its next is ${nextOffset}.`);
    if (wanted < firstOffset) throw new Error(`The messages below offset ${firstOffset} have expired or been deleted.`);
    return wanted;
  }
  const timeMs = parseTime(typed, Math.ceil);
  if (Number.isNaN(timeMs))
    throw new Error(`Give an offset, or a time with its zone such as 2030-01-31T12:00:00Z, not ${quote(typed)}.`);
  const page = await readForward(client, topic, typed, signal).catch((error: unknown) => {
    // The time is well formed, so it has been refused for lying in the future.
    if (!(error instanceof TopicmuxError) || error.code !== 'invalid_request') throw error;
  });
  const first = page?.rows.at(-1);
  if (!first) throw new Error(`The topic holds no message from ${typed} on.`);
  return first.offset;
}

function Nothing({ info: { messages, nextOffset }, turned }: { info: TopicInfo; turned: boolean }): JSX.Element {
  if (nextOffset === 0) return <Empty title="No messages">Publish one, and it appears here.</Empty>;
  if (messages === 0 || !turned)
    return <Empty title="Its messages are gone">All that were published have expired or been deleted.</Empty>;
  return (
    <Empty title="Nothing is left on this page">
      Its messages have expired or been deleted. The topic still holds {counted(messages, 'message')}.
    </Empty>
  );
}

/** `revision` changes when the caller knows that there is something new. */
export function TopicMessages({ info, revision }: { info: TopicInfo; revision: number }): JSX.Element {
  const { client } = useSession();
  const { topic } = info;
  const { params } = useRoute();
  const [before, from, at] = ['before', 'from', 'at'].map((name) => offsetIn(params, name));
  const turned = (before ?? from ?? at) !== undefined;
  const last = useRef<{ state: string; shown: Shown } | undefined>(undefined);
  // A read can count toward the tenant's bill, so a page is read again only if its topic has changed.
  const load = async (signal: AbortSignal): Promise<Shown> => {
    const { generation, firstOffset, nextOffset, messages, deleting } = await client.topics.describe(topic, { signal });
    const state = JSON.stringify([generation, firstOffset, nextOffset, messages, before, from, at]);
    if (!deleting && last.current?.state === state) return last.current.shown;
    const shown = await (from === undefined
      ? readBack(client, topic, at === undefined ? before : at + 1, signal)
      : readForward(client, topic, from, signal));
    last.current = { state, shown };
    return shown;
  };
  const loaded = useLoad(load, [client, topic, info.generation, before, from, at], REFRESH_MS);
  useLayoutEffect(() => void (revision > 0 && loaded.reload()), [revision]);
  const jump = async ({ place }: Values, { signal }: Attempt): Promise<void> =>
    turnTo({ at: await findOffset(client, topic, place.trim(), signal) });

  const { older, newer } = loaded.data ?? {};
  // Never `disabled`, which would take the keyboard's focus away while a page loads.
  const button = (label: string, place: Place | undefined): JSX.Element => (
    <button type="button" aria-disabled={!place} onClick={place && (() => turnTo(place))}>
      {label}
    </button>
  );
  const list = ({ rows }: Shown): JSX.Element => (
    <>
      {at !== undefined && rows.length > 0 && rows[0].offset !== at && (
        <p class="notice warning">Offset {at} holds no message now. These are the ones before it.</p>
      )}
      {rows.length > 0 ? <Messages rows={rows} marked={at} /> : <Nothing info={info} turned={turned} />}
    </>
  );
  return (
    <Card title="Messages" aside={<small>Newest first</small>}>
      {info.messages > 0 && (
        <div class="jump">
          <Form submit="Go" run={jump}>
            <Field label="Go to an offset or a time" name="place" placeholder="2030-01-31T12:00:00Z" required />
          </Form>
        </div>
      )}
      <Await loaded={loaded}>{list}</Await>
      {(turned || older) && (
        <footer class="pager">
          <span />
          {button('Newest', turned ? {} : undefined)}
          {button('Newer', newer)}
          {button('Older', older && (older.before ?? 0) > info.firstOffset ? older : undefined)}
        </footer>
      )}
    </Card>
  );
}
