/** A list of messages, each with the start of its payload and a link to all of it. */
import type { JSX } from 'preact';
import type { Message } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { bytes, time } from '../../../codec/readable.js';
import { hexOf, textOf, visibleLines } from '../payloads.js';
import { linkTo } from '../route.js';
import { Badge } from './layout.js';

type Pairs = [name: string, value: string][];

/** A message cut down to what is shown, so that keeping it keeps no page of the socket's in memory. */
export interface MessageRow extends Pick<Message, 'topic' | 'generation' | 'offset' | 'timestamp' | 'contentType'> {
  id: string;
  fields: Pairs;
  /** Kept apart from the fields, since whoever publishes can call a header "publisher" or "key". */
  headers: Pairs;
  sizeBytes: number;
  payload: { shown: string; hex: boolean; hiddenBytes: number };
}

const TEXT_BYTES = 8192;
const HEX_BYTES = 64;

function preview(data: Uint8Array): MessageRow['payload'] {
  const text = textOf(data, TEXT_BYTES);
  const hex = text === undefined;
  const shown = hex ? hexOf(data.subarray(0, HEX_BYTES)) : visibleLines(text);
  return { shown, hex, hiddenBytes: Math.max(0, data.length - (hex ? HEX_BYTES : TEXT_BYTES)) };
}

/** What the gateway itself keeps and acts on. */
export function fieldsOf({ publisher, key, keyBase64, id, final, replaces, original }: Message): Pairs {
  const fields = {
    Publisher: publisher,
    Key: key,
    'Key in base64': keyBase64,
    Id: id,
    Final: final ? 'it sealed the topic' : undefined,
    'Replaces offset': replaces,
    'Original offset': original,
  };
  return Object.entries(fields).flatMap(([name, value]) => (value === undefined ? [] : [[name, visible(`${value}`)]]));
}

export function rowOf(message: Message): MessageRow {
  const { topic, generation, offset, timestamp, contentType, data } = message;
  return {
    id: `${generation}/${offset}`,
    topic,
    generation,
    offset,
    timestamp,
    contentType,
    fields: fieldsOf(message),
    headers: Object.entries(message.headers).map(([name, value]) => [visible(name), visible(value)]),
    sizeBytes: data.length,
    payload: preview(data),
  };
}

interface Props {
  rows: MessageRow[];
  withTopic?: boolean;
  /** The offset that the user went to. */
  marked?: number;
}

export function Messages({ rows, withTopic, marked }: Props): JSX.Element {
  return (
    <ol class="messages" aria-label="Messages">
      {rows.map((row) => (
        <li key={row.id} aria-current={row.offset === marked || undefined}>
          <Row row={row} withTopic={withTopic} />
        </li>
      ))}
    </ol>
  );
}

function Row({ row, withTopic }: { row: MessageRow; withTopic?: boolean }): JSX.Element {
  const { topic, generation, offset, payload } = row;
  const link = linkTo('topics', topic, { message: String(offset), generation });
  return (
    <>
      <header>
        {withTopic && <TopicLink topic={topic} />}
        <code class="muted">#{offset}</code>
        {row.fields.map(([name, value]) => (
          <Badge key={name} tone="busy">
            {name}: {value}
          </Badge>
        ))}
        <small>
          {visible(row.contentType)} · {bytes(row.sizeBytes)} · <time>{time(row.timestamp)}</time> ·{' '}
          <a href={link} aria-label={`Open message ${offset}`}>
            Open
          </a>
        </small>
      </header>
      {row.headers.length > 0 && (
        <ul class="headers" aria-label="Headers">
          {row.headers.map(([name, value]) => (
            <li key={name}>
              <small>header</small> {name}: {value}
            </li>
          ))}
        </ul>
      )}
      {payload.hex && <small class="caption">Not text, so shown in hex</small>}
      {row.sizeBytes > 0 && <pre>{payload.shown}</pre>}
      {payload.hiddenBytes > 0 && (
        <a class="caption" href={link}>
          Show the other {bytes(payload.hiddenBytes)}
        </a>
      )}
    </>
  );
}

export function TopicLink({ topic }: { topic: string }): JSX.Element {
  return (
    <a class="name" href={linkTo('topics', topic)}>
      {visible(topic)}
    </a>
  );
}
