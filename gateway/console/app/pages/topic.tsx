/** One topic: what it holds, its settings, and its messages from the newest back. */
import type { JSX } from 'preact';
import type { TopicInfo } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { bytes, count, settings } from '../../../codec/readable.js';
import { useLoad, usePages } from '../loading.js';
import { DeleteButton, ForceTick } from '../parts/delete.js';
import { Card, Facts, Heading, When } from '../parts/layout.js';
import { Messages, rowOf } from '../parts/messages.js';
import { Publish } from '../parts/publish.js';
import { Await, Empty } from '../parts/states.js';
import { Pager } from '../parts/table.js';
import { linkTo } from '../route.js';
import { useSession } from '../session.js';

const REFRESH_MS = 2000;
const PAGE_MESSAGES = 25;

export function TopicView({ topic }: { topic: string }): JSX.Element {
  const { client } = useSession();
  const info = useLoad((signal) => client.topics.describe(topic, { signal }), [client, topic], REFRESH_MS);
  return (
    <>
      <Heading title={visible(topic)} parent="topics">
        <a class="button" href={linkTo('live', topic)}>
          Follow live
        </a>
        <DeleteButton
          label="Delete topic"
          title={`Delete ${visible(topic)}`}
          hidden={!info.data}
          remove={(values, options, { send }) =>
            send(client, () => client.topics.delete(topic, { ...options, force: 'force' in values }))
          }
        >
          <ForceTick />
        </DeleteButton>
      </Heading>
      <Await loaded={info}>{(data) => <Details info={data} changed={info.reload} />}</Await>
    </>
  );
}

function Details({ info, changed }: { info: TopicInfo; changed(): void }): JSX.Element {
  const { client } = useSession();
  const { topic } = info;
  const pages = usePages(
    async ({ after, signal }) => {
      const page = await client.read(topic, {
        last: PAGE_MESSAGES,
        before: after === undefined ? undefined : Number(after),
        signal,
      });
      return { rows: page.messages.map(rowOf).reverse(), next: page.before?.toString() ?? null };
    },
    [client, topic, info.generation],
    REFRESH_MS,
  );
  const facts = {
    Messages: count(info.messages),
    Size: bytes(info.bytes),
    'First offset': info.firstOffset,
    'Next offset': info.sealed ? 'none: it is sealed' : info.nextOffset,
    Partition: info.partition,
    Generation: <code>{info.generation}</code>,
    Created: <When ms={info.createdAt} />,
    'Last publish': <When ms={info.lastPublishAt} />,
  };
  const published = (): void => {
    changed();
    pages.reload();
  };
  return (
    <>
      <Card>
        <Facts facts={facts} />
        <p class="footnote">Settings in effect: {settings(info.effectiveConfig)}.</p>
      </Card>
      <div class="with-side">
        <Card title="Messages" aside={<small>Newest first</small>}>
          <Await loaded={pages}>
            {({ rows }) =>
              rows.length > 0 ? (
                <Messages rows={rows} />
              ) : (
                <Empty title="No messages">Publish one, and it appears here.</Empty>
              )
            }
          </Await>
          <Pager pages={pages} back="Newer" forward="Older" />
        </Card>
        <Publish topic={topic} published={published} />
      </div>
    </>
  );
}
