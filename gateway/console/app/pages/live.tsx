/** The live tail: the newest messages of some topics, and whether more can come. */
import type { JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { quote } from '../../../../sdk/protocol/errors.js';
import { standsForMany } from '../../../../sdk/protocol/names.js';
import { counted } from '../../../codec/readable.js';
import { unlessMissing, useLoad } from '../loading.js';
import { Field, Form, splitNames, type Values } from '../parts/forms.js';
import { Badge, Card, Heading, type Tone } from '../parts/layout.js';
import { Messages } from '../parts/messages.js';
import { Publish } from '../parts/publish.js';
import { Empty, Loading, Problem } from '../parts/states.js';
import { setParams, useRoute } from '../route.js';
import { useMay, useSession } from '../session.js';
import { useTail } from '../tail.js';

const REFRESH_MS = 1000;
/** Each costs a request at each refresh. */
const WATCHED_NAMES = 50;

/** Why a topic that is followed by name gives no messages. */
const SILENCES = {
  sealed: { badge: 'Sealed', says: 'is sealed, so nothing more can be published to it.' },
  deleted: { badge: 'Deleted', says: 'has been deleted. If it is created again, its messages appear here.' },
  missing: { badge: 'No such topic', says: 'does not exist. If it is created, its messages appear here.' },
};

type Silence = { topic: string; cause: keyof typeof SILENCES };

/** Without `initialTopics`, it follows all that the key may read. */
export function Live({ initialTopics }: { initialTopics: string | undefined }): JSX.Element {
  const { grants } = useSession();
  const { params } = useRoute();
  const topics = params.get('topics') ?? initialTopics ?? (grants ? (grants.subscribe ?? []).join(', ') : '**');
  const filter = params.get('filter') ?? '';
  /** Tells one press of Follow from the next. */
  const [round, setRound] = useState(0);
  const follow = async (values: Values): Promise<void> => {
    setParams({ topics: values.topics, filter: values.filter });
    setRound(round + 1);
  };
  const asking = useRef<HTMLElement>(null);
  // A link can change the address under the fields.
  useLayoutEffect(() => asking.current?.querySelector('form')?.reset(), [topics, filter]);
  return (
    <>
      <Heading title="Live" about="Messages as they are published." />
      <div class="with-side">
        {useMay('subscribe') ? (
          <div class="page">
            <section ref={asking} class="card inline" aria-label="What to follow">
              <Form submit="Follow" run={follow}>
                <Field label="Topics or patterns" name="topics" initial={topics} placeholder="chat.*" required />
                <Field label="Filter" name="filter" initial={filter} placeholder="data.amount > 100" />
              </Form>
            </section>
            <Newest key={`${round}\n${topics}\n${filter}`} topics={splitNames(topics)} filter={filter} />
          </div>
        ) : (
          <Card>
            <Empty title="This key may not see messages">It has no "subscribe" grant.</Empty>
          </Card>
        )}
        <Publish />
      </div>
    </>
  );
}

/** A subscription to a list goes on in silence when one of its topics ends, so the topics themselves are asked. */
function useSilences(topics: string[]): Silence[] {
  const { client } = useSession();
  const existed = useRef(new Set<string>());
  const silenceOf = async (topic: string, signal: AbortSignal): Promise<Silence[]> => {
    const info = await unlessMissing(client.topics.describe(topic, { signal }));
    if (!info) return [{ topic, cause: existed.current.has(topic) ? 'deleted' : 'missing' }];
    existed.current.add(topic);
    return info.sealed ? [{ topic, cause: 'sealed' }] : [];
  };
  const names = topics.filter((topic) => !standsForMany(topic)).slice(0, WATCHED_NAMES);
  const load = (signal: AbortSignal): Promise<Silence[][]> => Promise.all(names.map((name) => silenceOf(name, signal)));
  return useLoad(load, [client], REFRESH_MS).data?.flat() ?? [];
}

function Newest({ topics: given, filter }: { topics: string[]; filter: string }): JSX.Element {
  const { client } = useSession();
  const topics = [...new Set(given)];
  const [paused, setPaused] = useState(false);
  const { rows, total, removed, ready, behind, error, checkError } = useTail(
    topics,
    filter.trim() || undefined,
    paused,
  );
  const silences = useSilences(topics);
  const silent = silences.length === topics.length;
  const running = ready && error === undefined;

  const status = (): [Tone, string] => {
    if (client.state !== 'connected') return ['warning', 'Offline'];
    if (paused) return ['warning', 'Paused'];
    if (behind) return ['busy', 'Catching up'];
    if (!silent) return ['good', 'Following'];
    const causes = new Set(silences.map(({ cause }) => SILENCES[cause].badge));
    return ['warning', causes.size === 1 ? [...causes][0] : 'No open topic'];
  };
  const [tone, word] = status();
  const controls = running && (
    <div class="actions">
      <small>{counted(total, 'message')}</small>
      <span role="status">
        <Badge tone={tone}>{word}</Badge>
      </span>
      <button type="button" onClick={() => setPaused(!paused)}>
        {paused ? 'Resume' : 'Pause'}
      </button>
    </div>
  );
  return (
    <Card title="Newest messages" aside={controls}>
      <Problem error={error ?? checkError} />
      {running &&
        silences.map(({ topic, cause }) => (
          <p key={topic} class="notice warning">
            The topic {quote(topic)} {SILENCES[cause].says}
          </p>
        ))}
      {!ready && error === undefined && <Loading />}
      {running && !silent && rows.length === 0 && (
        <Empty title="Waiting for messages">Whatever is published from now on, and matches, appears here.</Empty>
      )}
      {removed > 0 && <p class="footnote">No longer stored, and so no longer shown: {counted(removed, 'message')}.</p>}
      {rows.length > 0 && <Messages rows={rows} withTopic />}
    </Card>
  );
}
