/** Messages, newest first. A payload is shown as the text that was stored: it is never parsed, so no number is rounded. */
import type { JSX } from 'preact';
import type { Message } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { bytes } from '../../../codec/readable.js';
import { linkTo } from '../route.js';
import { Badge } from './layout.js';

/** A message cut down to what is shown, so that keeping it keeps no page of the socket's in memory. */
export interface MessageRow extends Pick<Message, 'topic' | 'offset' | 'timestamp' | 'contentType'> {
  id: string;
  notes: string[];
  sizeBytes: number;
  payload: string;
}

const TEXT_BYTES = 8192;
const HEX_BYTES = 64;

function preview(data: Uint8Array): string {
  const more = (shownBytes: number): string =>
    data.length > shownBytes ? ` … ${bytes(data.length - shownBytes)} more` : '';
  try {
    const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
    const text = decoder.decode(data.subarray(0, TEXT_BYTES), { stream: data.length > TEXT_BYTES });
    if (!text.includes('\0')) return text.replaceAll('\r\n', '\n').replace(/[^\n\t]+/g, visible) + more(TEXT_BYTES);
  } catch {
    // It is not text.
  }
  return (
    Array.from(data.subarray(0, HEX_BYTES), (byte) => byte.toString(16).padStart(2, '0')).join(' ') + more(HEX_BYTES)
  );
}

export function rowOf(message: Message): MessageRow {
  const { topic, generation, offset, timestamp, contentType, key, publisher, id, final, data } = message;
  const notes = [...Object.entries({ key, publisher, id, final }), ...Object.entries(message.headers)]
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => visible(`${name}: ${value}`));
  return {
    id: `${generation}/${offset}`,
    topic,
    offset,
    timestamp,
    contentType,
    notes,
    sizeBytes: data.length,
    payload: preview(data),
  };
}

export function Messages({ rows, withTopic }: { rows: MessageRow[]; withTopic?: boolean }): JSX.Element {
  return (
    <ol class="messages" aria-label="Messages">
      {rows.map((row) => (
        <li key={row.id}>
          <header>
            {withTopic && <TopicLink topic={row.topic} />}
            <code class="muted">#{row.offset}</code>
            {row.notes.map((note) => (
              <Badge key={note}>{note}</Badge>
            ))}
            <small>
              {row.contentType} · {bytes(row.sizeBytes)} · {new Date(row.timestamp).toLocaleString()}
            </small>
          </header>
          {row.sizeBytes > 0 && <pre>{row.payload}</pre>}
        </li>
      ))}
    </ol>
  );
}

export function TopicLink({ topic }: { topic: string }): JSX.Element {
  return (
    <a class="name" href={linkTo('topics', topic)}>
      {visible(topic)}
    </a>
  );
}
