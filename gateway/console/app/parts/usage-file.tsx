/** Every tenant's usage as a CSV file, to make bills from. */
import type { JSX } from 'preact';
import type { Client } from '../../../../sdk/index.js';
import { time } from '../../../codec/readable.js';
import { useAction } from '../action.js';
import { download } from '../download.js';
import { unlessMissing } from '../loading.js';
import { useSession } from '../session.js';
import { Problem } from './states.js';

const PAGE_TENANTS = 25;
const HEADER =
  'tenant,created,measured,topics,stored_bytes,published_messages,published_bytes,delivered_messages,delivered_bytes';

/** No cell needs quoting: a tenant's name holds only letters, digits and hyphens. */
async function usageFile(client: Client, signal: AbortSignal): Promise<string> {
  const lines = [HEADER];
  for (let after: string | null | undefined; after !== null; ) {
    const page = await client.tenants.list({ after, limit: PAGE_TENANTS, signal });
    const asked = page.tenants.map(({ tenant }) => unlessMissing(client.tenants.get(tenant, { signal })));
    for (const { tenant, createdAt, usage } of (await Promise.all(asked)).filter((each) => each !== undefined)) {
      const traffic = [usage.published, usage.delivered].flatMap(({ messages, bytes }) => [messages, bytes]);
      lines.push([tenant, time(createdAt), time(Date.now()), usage.topics, usage.storedBytes, ...traffic].join());
    }
    after = page.next;
  }
  return `${lines.join('\r\n')}\r\n`;
}

export function UsageFileButton(): JSX.Element {
  const { client } = useSession();
  const action = useAction();
  const name = (): string => `usage-${time(Date.now()).slice(0, 10)}.csv`;
  const save = (): void => action.start(async ({ signal }) => download(await usageFile(client, signal), name()));
  return (
    <>
      <Problem error={action.error} />
      <button type="button" aria-disabled={action.phase !== 'idle'} onClick={save}>
        Download usage
      </button>
    </>
  );
}
