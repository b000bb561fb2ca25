/** The form that publishes one message. JSON goes as it was typed, so its numbers stay exact. */
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Acknowledgement } from '../../../../sdk/index.js';
import { useSession } from '../session.js';
import { Field, Form, type Values } from './forms.js';
import { Card } from './layout.js';

function contentTypeOf(text: string): string {
  try {
    JSON.parse(text);
    return 'application/json';
  } catch {
    return 'text/plain';
  }
}

function headersOf(text: string): Record<string, string> {
  const lines = text.split(/\r?\n/).filter((line) => line.trim() !== '');
  const headers = new Map<string, string>();
  for (const line of lines) {
    const [, name, value] = /^([^=:]+)[=:](.*)$/.exec(line) ?? [];
    if (name === undefined) throw new Error(`"${line}" is not a header. Write each as name: value.`);
    if (headers.has(name.trim())) throw new Error(`The header "${name.trim()}" is given twice. Give it once.`);
    headers.set(name.trim(), value.trim());
  }
  return Object.fromEntries(headers);
}

/** Without `topic`, the form asks for one. */
export function Publish({ topic, published }: { topic?: string; published?: () => void }): JSX.Element {
  const { client } = useSession();
  const [outcome, setOutcome] = useState<Acknowledgement & { contentType: string }>();
  const publish = async (values: Values): Promise<void> => {
    setOutcome(undefined);
    const contentType = contentTypeOf(values.payload);
    const options = { contentType, key: values.key || undefined, headers: headersOf(values.headers) };
    setOutcome({ ...(await client.publish(topic ?? values.topic.trim(), values.payload, options)), contentType });
    published?.();
  };
  return (
    <Card title="Publish">
      <Form submit="Publish" run={publish}>
        {topic === undefined && <Field label="Topic" name="topic" placeholder="chat.lobby" required />}
        <Field label="Payload" name="payload" rows={4} placeholder='{"text": "hello"}' hint="JSON, or any text." />
        <Field label="Key" name="key" placeholder="optional" />
        <Field label="Headers" name="headers" rows={2} placeholder="name: value" />
        <output class="outcome">{outcome && `Stored as ${outcome.contentType} at offset ${outcome.offset}.`}</output>
      </Form>
    </Card>
  );
}
