/** One topic: what it holds, its settings, and its messages from the newest back. */
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { TopicInfo } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { bytes, count } from '../../../codec/readable.js';
import { useLoad } from '../loading.js';
import { DeleteButton, ForceTick } from '../parts/delete.js';
import { Card, Facts, Heading, When } from '../parts/layout.js';
import { Publish } from '../parts/publish.js';
import { Await } from '../parts/states.js';
import { offsetIn, TopicMessages } from '../parts/topic-messages.js';
import { TopicSettings } from '../parts/topic-settings.js';
import { linkTo, useRoute } from '../route.js';
import { useMay, useSession } from '../session.js';
import { MessageView } from './message.js';

const REFRESH_MS = 2000;

export function TopicView({ topic }: { topic: string }): JSX.Element {
  const { params } = useRoute();
  const offset = offsetIn(params, 'message');
  if (offset === undefined) return <Topic topic={topic} />;
  return <MessageView topic={topic} offset={offset} generation={params.get('generation') ?? undefined} />;
}

function Topic({ topic }: { topic: string }): JSX.Element {
  const { client } = useSession();
  const mayDelete = useMay('delete');
  const info = useLoad((signal) => client.topics.describe(topic, { signal }), [client, topic], REFRESH_MS);
  return (
    <>
      <Heading title={visible(topic)} parent="topics">
        <a class="button" href={linkTo('members', topic)}>
          See members
        </a>
        <a class="button" href={linkTo('scheduled', undefined, { topic })}>
          See scheduled
        </a>
        <a class="button" href={linkTo('live', topic)}>
          Follow live
        </a>
        <DeleteButton
          label="Delete topic"
          title={`Delete ${visible(topic)}`}
          hidden={!info.data || !mayDelete}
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
  const { topic } = info;
  const [revision, setRevision] = useState(0);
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
    setRevision(revision + 1);
  };
  return (
    <>
      <Card>
        <Facts facts={facts} />
      </Card>
      <TopicSettings info={info} changed={changed} />
      <div class="with-side">
        <TopicMessages info={info} revision={revision} />
        {!info.sealed && <Publish topic={topic} published={published} />}
      </div>
    </>
  );
}
