/** Asks on a terminal before a change of settings that would remove data. A script is never asked. */
import type { Grants, Policy, PolicyConfig, TopicInfo } from '../../../sdk/protocol/api.js';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { normalizePattern } from '../../../sdk/protocol/names.js';
import { type Lookups, removalsByPolicy, removalsFromTopic } from '../../codec/data-at-risk.js';
import { settingsOf } from '../../codec/settings.js';
import { type Remote, route } from './remote.js';
import { canAsk, confirm } from './usage.js';

function lookupsOf(remote: Remote): Lookups {
  return {
    topics: {
      policies: (topic) => remote.call('GET', route`/v1/topics/${topic}/policies`),
      list: ({ signal: _, ...query }) => remote.call('GET', '/v1/topics', { query }),
    },
    policies: { list: ({ signal: _, ...query }) => remote.call('GET', '/v1/policies', { query }) },
    read: (topic, { signal: _, ...query }) => remote.call('GET', route`/v1/topics/${topic}/messages`, { query }),
  };
}

function unlessMissing<T>(answer: Promise<T>): Promise<T | undefined> {
  return answer.catch((error: unknown) => {
    if (error instanceof TopicmuxError && ['not_found', 'topic_not_found'].includes(error.code)) return undefined;
    throw error;
  });
}

async function ask(removals: string[]): Promise<void> {
  if (removals.length > 0) await confirm(false, () => removals.join(' '));
}

export async function confirmTopic(remote: Remote, topic: string, config: PolicyConfig<string>): Promise<void> {
  if (!canAsk()) return;
  const info = await unlessMissing(remote.call<TopicInfo>('GET', route`/v1/topics/${topic}`));
  if (info) await ask(await removalsFromTopic(lookupsOf(remote), info, settingsOf(config)));
}

/** Without `config`, the policy is to be deleted. */
export async function confirmPolicy(remote: Remote, pattern: string, config?: PolicyConfig<string>): Promise<void> {
  if (!canAsk()) return;
  const policy = await unlessMissing(remote.call<Policy>('GET', route`/v1/policies/${pattern}`));
  const { grants } = await remote.call<{ grants: Grants | null }>('GET', '/v1/credential');
  const change = { previous: policy && settingsOf(policy), next: config && settingsOf(config) };
  await ask(await removalsByPolicy({ client: lookupsOf(remote), grants }, normalizePattern(pattern), change));
}
