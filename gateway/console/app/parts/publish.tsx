/** The form that publishes one message. JSON goes as it was typed, so its numbers stay exact. */
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Client, PublishOptions } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import type { Attempt } from '../action.js';
import { connectAs, type Session, useMay, useSession } from '../session.js';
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

export function MessageFields(): JSX.Element {
  return (
    <>
      <Field label="Payload" name="payload" rows={4} placeholder='{"text": "hello"}' hint="JSON, or any text." />
      <Field label="Key" name="key" placeholder="optional" />
      <Field label="Headers" name="headers" rows={2} placeholder="name: value" />
    </>
  );
}

/** Calls `publish` with the options that `MessageFields` give. */
export function sendMessage<T>(
  { client, login }: Session,
  { signal, send }: Attempt,
  values: Values,
  publish: (publisher: Client, options: PublishOptions) => Promise<T>,
): Promise<T> {
  const contentType = contentTypeOf(values.payload);
  const options = { contentType, key: values.key || undefined, headers: headersOf(values.headers), signal };
  return send(client, async () => {
    // Only closing a client stops it from sending a publish again, so each has a client of its own.
    const publisher = await connectAs(login, signal);
    return publish(publisher, options).finally(() => publisher.close({ timeoutMs: 0 }));
  });
}

/** Without `topic`, the form asks for one. A key that may publish nothing is not offered it. */
export function Publish({ topic, published }: { topic?: string; published?: () => void }): JSX.Element | null {
  const session = useSession();
  /** Cleared by any edit, so that it is only ever about what the form shows. */
  const [outcome, setOutcome] = useState<string>();
  const publish = async (values: Values, attempt: Attempt): Promise<void> => {
    setOutcome(undefined);
    const name = topic ?? values.topic.trim();
    const { offset } = await sendMessage(session, attempt, values, (publisher, options) =>
      publisher.publish(name, values.payload, options),
    );
    setOutcome(`Stored as ${contentTypeOf(values.payload)} at offset ${offset} of ${visible(name)}.`);
    published?.();
  };
  if (!useMay('publish')) return null;
  return (
    <Card title="Publish">
      <Form submit="Publish" run={publish} edited={() => setOutcome(undefined)}>
        {topic === undefined && <Field label="Topic" name="topic" placeholder="chat.lobby" required />}
        <MessageFields />
        <output class="outcome">{outcome}</output>
      </Form>
    </Card>
  );
}
