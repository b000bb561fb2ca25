/** One message in full, for as long as it is stored. */
import type { JSX } from 'preact';
import { useLayoutEffect } from 'preact/hooks';
import type { Message } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { bytes } from '../../../codec/readable.js';
import { useLoad } from '../loading.js';
import { Card, Facts, Heading } from '../parts/layout.js';
import { fieldsOf, TopicLink } from '../parts/messages.js';
import { Payload } from '../parts/payload.js';
import { Await, Empty, Problem } from '../parts/states.js';
import { hexOf, textOf } from '../payloads.js';
import { readOne, useRemovals } from '../removals.js';
import { linkTo } from '../route.js';
import { useSession } from '../session.js';

interface Props {
  topic: string;
  offset: number;
  /** Keeps an old link from showing a message of a later topic of the same name. */
  generation: string | undefined;
}

export function MessageView({ topic, offset, generation }: Props): JSX.Element {
  const { client } = useSession();
  const loaded = useLoad(
    async (signal) => ({ message: await readOne(client, { topic, offset, generation }, signal) }),
    [client, topic, offset, generation],
  );
  const checked = useRemovals(loaded.data?.message ? [loaded.data.message] : [], loaded.reload);
  useLayoutEffect(() => void scrollTo(0, 0), []);
  const gone = (
    <Card>
      <Empty title="This message is not stored">It has been deleted or replaced, has expired, or never was.</Empty>
    </Card>
  );
  return (
    <>
      <Heading title={`Message ${offset} of ${visible(topic)}`} parent="topics">
        <a class="button" href={linkTo('topics', topic, { at: String(offset) })}>
          Show in its topic
        </a>
      </Heading>
      <Problem error={checked.error} />
      <Await loaded={loaded}>
        {({ message }) => (message ? <Details key={`${message.generation}/${offset}`} message={message} /> : gone)}
      </Await>
    </>
  );
}

/** A Kafka client's header may be repeated, null or binary, and then only its own list has them all. */
function headersOf({ headers, kafka }: Message): { name: string; value: string; note?: string }[] {
  if (!kafka?.headers) return Object.entries(headers).map(([name, value]) => ({ name, value }));
  return kafka.headers.map(([name, base64]) => {
    if (base64 === null) return { name, value: '', note: 'null' };
    const data = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const value = textOf(data);
    return value === undefined ? { name, value: hexOf(data), note: 'in hex' } : { name, value };
  });
}

function Details({ message }: { message: Message }): JSX.Element {
  const { topic, offset, timestamp, contentType, data } = message;
  const headers = headersOf(message);
  const facts = {
    Topic: <TopicLink topic={topic} />,
    Offset: offset,
    Time: new Date(timestamp).toISOString(),
    'Content type': visible(contentType),
    Size: bytes(data.length),
    Publisher: <span class="muted">none</span>,
    Key: message.keyBase64 === undefined ? <span class="muted">none</span> : 'binary or empty',
    ...Object.fromEntries(fieldsOf(message)),
  };
  return (
    <>
      <Card>
        <Facts facts={facts} />
      </Card>
      {headers.length > 0 && (
        <Card title="Headers" aside={<small>A publisher can write any whose name does not begin with topicmux-</small>}>
          <ul class="headers document">
            {headers.map(({ name, value, note }, index) => (
              <li key={index}>
                {visible(name)}: {note && <small>{note}</small>} {visible(value)}
              </li>
            ))}
          </ul>
        </Card>
      )}
      <Payload data={data} name={`${topic}-${offset}`} json={/[/+]json\b/.test(contentType)} />
    </>
  );
}
