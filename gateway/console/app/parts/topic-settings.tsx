/** A topic's settings: what is in effect, where each comes from, and the dialog that changes the topic's own. */
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { type Policy, type TopicInfo, TopicmuxError } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { covers, isReserved } from '../../../../sdk/protocol/names.js';
import { removalsFromTopic } from '../../../codec/data-at-risk.js';
import { configOf, inEffect, labelOf, REMOVING, type Removing, settingsOf, shown } from '../../../codec/settings.js';
import type { Attempt } from '../action.js';
import { useLoad } from '../loading.js';
import { linkTo } from '../route.js';
import { useSession } from '../session.js';
import { changedMeanwhile, Dialog, type Values, type Warning } from './forms.js';
import { Card, Facts } from './layout.js';
import { removalWarning, SettingFields, typedSettings } from './setting-fields.js';
import { Problem } from './states.js';

const REFRESH_MS = 5000;

export function TopicSettings({ info, changed }: { info: TopicInfo; changed(): void }): JSX.Element {
  const { client, grants } = useSession();
  const { topic } = info;
  const manages = !isReserved(topic) && (grants === null || !!grants.manage?.some((grant) => covers(grant, topic)));
  const matching = useLoad(
    async (signal) => (manages ? (await client.topics.policies(topic, { signal })).policies : undefined),
    [client, topic, JSON.stringify(info.effectiveConfig)],
    REFRESH_MS,
  );
  const policies = matching.data;
  /** What the dialog was opened on. The page goes on refreshing behind it. */
  const [editing, setEditing] = useState<{ info: TopicInfo; policies: Policy[] }>();
  const [own, effective] = [info.config, info.effectiveConfig].map(settingsOf);

  const sourceOf = (name: Removing): JSX.Element | string => {
    if (isReserved(topic)) return 'set by the gateway';
    if (own[name] !== undefined) return 'set on this topic';
    if (!policies) return 'inherited';
    const policy = policies.find((each) => settingsOf(each)[name] !== undefined);
    return policy ? <a href={linkTo('policies', undefined, { topic })}>policy {visible(policy.pattern)}</a> : 'default';
  };
  const factOf = (name: Removing): [string, JSX.Element] => [
    labelOf(name),
    <>
      {shown(name, effective)}
      <small class="source">{sourceOf(name)}</small>
    </>,
  ];
  const edit = manages && (
    <button type="button" aria-disabled={!policies} onClick={() => policies && setEditing({ info, policies })}>
      Edit settings
    </button>
  );
  return (
    <Card title="Settings" aside={edit}>
      <Facts facts={Object.fromEntries(REMOVING.map(factOf))} />
      <Problem error={matching.error} retry={matching.reload} />
      {editing && <Edit {...editing} changed={changed} closed={() => setEditing(undefined)} />}
    </Card>
  );
}

function Edit(props: { info: TopicInfo; policies: Policy[]; changed(): void; closed(): void }): JSX.Element {
  const { info, policies, changed, closed } = props;
  const { client } = useSession();
  const { topic, config: ifConfig } = info;
  const review = async (values: Values, signal: AbortSignal): Promise<Warning | undefined> => {
    const own = typedSettings(values);
    const now = await client.topics.describe(topic, { signal });
    return removalWarning(await removalsFromTopic(client, now, own, signal), 'Save and remove data');
  };
  const save = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const change = { ...configOf(typedSettings(values)), ifConfig };
    await send(client, () => client.topics.put(topic, change, { only: 'replace', signal })).catch((error: unknown) => {
      throw error instanceof TopicmuxError && error.code === 'conflict' ? changedMeanwhile('these settings') : error;
    });
    changed();
  };
  return (
    <Dialog title={`Settings of ${visible(topic)}`} submit="Save" review={review} run={save} closed={closed}>
      <SettingFields own={settingsOf(ifConfig)} inherited={inEffect(policies.map(settingsOf))} />
    </Dialog>
  );
}
