/** The live tail. It keeps only the newest messages and draws a few times a second, however fast they come. */
import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Message } from '../../../../sdk/index.js';
import { counted } from '../../../codec/readable.js';
import { Field, Form, splitNames } from '../parts/forms.js';
import { Badge, Card, Heading } from '../parts/layout.js';
import { type MessageRow, Messages, rowOf } from '../parts/messages.js';
import { Publish } from '../parts/publish.js';
import { Empty, Loading, Problem } from '../parts/states.js';
import { useSession } from '../session.js';

const KEPT_MESSAGES = 100;
const DRAW_MS = 200;

interface Query {
  /** Tells one press of Follow from the next. */
  round: number;
  topics: string;
  filter: string;
}

export function Live({ initialTopics }: { initialTopics: string }): JSX.Element {
  const [query, setQuery] = useState<Query>({ round: 0, topics: initialTopics, filter: '' });
  return (
    <>
      <Heading title="Live" about="Messages as they are published." />
      <div class="with-side">
        <div class="page">
          <section class="card inline" aria-label="What to follow">
            <Form
              submit="Follow"
              run={async ({ topics, filter }) => setQuery({ round: query.round + 1, topics, filter })}
            >
              <Field label="Topics or patterns" name="topics" initial={initialTopics} placeholder="chat.*" required />
              <Field label="Filter" name="filter" placeholder="data.amount > 100" />
            </Form>
          </section>
          <Tail key={query.round} query={query} />
        </div>
        <Publish />
      </div>
    </>
  );
}

function Tail({ query }: { query: Query }): JSX.Element {
  const { client } = useSession();
  const [seen, setSeen] = useState({ rows: [] as MessageRow[], total: 0 });
  const [ready, setReady] = useState(false);
  const [paused, setPaused] = useState(false);
  const [error, setError] = useState<unknown>();
  /** Where a pause left off, so that resuming misses nothing. */
  const cursor = useRef<string | undefined>(undefined);

  useEffect(() => {
    if (paused) return undefined;
    const filter = query.filter.trim() || undefined;
    const subscription = client.subscribe(splitNames(query.topics), { filter, cursor: cursor.current });
    let fresh: Message[] = [];
    let arrived = 0;
    const draw = (): void => {
      if (arrived === 0) return;
      const [rows, added] = [fresh.slice(-KEPT_MESSAGES).map(rowOf).reverse(), arrived];
      setSeen((last) => ({ rows: [...rows, ...last.rows].slice(0, KEPT_MESSAGES), total: last.total + added }));
      fresh = [];
      arrived = 0;
    };
    const follow = async (): Promise<void> => {
      await subscription.ready;
      setReady(true);
      for await (const message of subscription) {
        arrived++;
        if (fresh.push(message) === 2 * KEPT_MESSAGES) fresh = fresh.slice(KEPT_MESSAGES);
      }
    };
    let stopped = false;
    follow().catch((failure: unknown) => stopped || setError(failure));
    const timer = setInterval(draw, DRAW_MS);
    return () => {
      stopped = true;
      clearInterval(timer);
      cursor.current = subscription.cursor ?? cursor.current;
      subscription.close();
      draw();
    };
  }, [client, paused]);

  const controls = ready && error === undefined && (
    <div class="actions">
      <small>{counted(seen.total, 'message')}</small>
      <Badge tone={paused ? 'warning' : 'good'}>{paused ? 'Paused' : 'Following'}</Badge>
      <button type="button" onClick={() => setPaused(!paused)}>
        {paused ? 'Resume' : 'Pause'}
      </button>
    </div>
  );
  const waiting = ready ? (
    <Empty title="Waiting for messages">Whatever is published from now on, and matches, appears here.</Empty>
  ) : (
    <Loading />
  );
  return (
    <Card title="Newest messages" aside={controls}>
      <Problem error={error} />
      {seen.rows.length > 0 ? <Messages rows={seen.rows} withTopic /> : error === undefined && waiting}
    </Card>
  );
}
