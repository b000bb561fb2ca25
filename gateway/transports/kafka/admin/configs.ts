/** Describing and changing topics' settings. */
import type { TopicInfo } from '../../../../sdk/protocol/api.js';
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import { canSee } from '../../../core/topics/listing.js';
import { Code, KafkaRefusal } from '../errors.js';
import { type Broker, type Handler, handle, type RequestContext } from '../handler.js';
import { requireKafkaName } from '../names.js';
import { ALTER_CONFIGS, DESCRIBE_CONFIGS, INCREMENTAL_ALTER_CONFIGS } from '../wire/admin-apis.js';
import type { RequestOf } from '../wire/schema.js';
import { answerEach, isView, operate } from './each.js';
import {
  applyChanges,
  type ConfigChanges,
  cleanupPolicyOf,
  describeConfigs,
  invalidConfig,
  parsePolicy,
  SETTABLE,
} from './topic-configs.js';

interface Resource {
  resourceType: number;
  resourceName: string;
}

type Increment = RequestOf<typeof INCREMENTAL_ALTER_CONFIGS>['resources'][number]['configs'][number];

const TOPIC_RESOURCE = 2;
/** A change starts again whenever another one has come between its read and its write. */
const MAX_ATTEMPTS = 100;
const Operation = { Set: 0, Delete: 1, Append: 2, Subtract: 3 } as const;

function identify({ resourceType, resourceName }: Resource): Resource {
  return { resourceType, resourceName };
}

function valueAfter({ name, operation, value }: Increment, topic: TopicInfo): string | null {
  if (operation === Operation.Delete) return null;
  if (value === null) throw invalidConfig('A setting needs a value, unless it is deleted.');
  if (operation === Operation.Set) return value;
  if (name !== 'cleanup.policy' || (operation !== Operation.Append && operation !== Operation.Subtract)) {
    throw invalidConfig('Only cleanup.policy is a list. Any other setting can only be set or deleted.');
  }
  const before = cleanupPolicyOf(topic.effectiveConfig);
  const given = parsePolicy(value);
  return (
    operation === Operation.Append ? [...before, ...given] : before.filter((part) => !given.includes(part))
  ).join();
}

export function configHandlers({ core }: Broker): Handler[] {
  async function describe(context: RequestContext, topic: string): Promise<TopicInfo> {
    requireKafkaName(topic);
    return (await operate<TopicInfo>(core, context, 'topics.describe', { params: { topic } })).body;
  }

  async function alter(
    context: RequestContext,
    { resourceType, resourceName: topic }: Resource,
    validateOnly: boolean,
    changesTo: (topic: TopicInfo) => ConfigChanges,
  ): Promise<undefined> {
    if (resourceType !== TOPIC_RESOURCE)
      throw new KafkaRefusal(Code.INVALID_REQUEST, 'Only topics have settings here.');
    requireKafkaName(topic);
    context.caller.require('manage', [topic]);
    for (let attempt = 1; ; attempt++) {
      const info = await describe(context, topic);
      const body = { ...applyChanges(changesTo(info), info), ifConfig: info.config };
      if (validateOnly) return;
      try {
        await operate(core, context, 'topics.put', { params: { topic }, query: { only: 'replace' }, body });
        return;
      } catch (thrown) {
        if (attempt === MAX_ATTEMPTS || !(thrown instanceof TopicmuxError) || thrown.code !== 'conflict') throw thrown;
      }
    }
  }

  return [
    handle(DESCRIBE_CONFIGS, async ({ resources, includeSynonyms }, context) => ({
      results: await answerEach(
        { core, context },
        resources,
        identify,
        async ({ resourceType, resourceName, names }) => {
          if (resourceType !== TOPIC_RESOURCE) return undefined;
          if (isView(core, context, resourceName) && canSee(context.caller, resourceName)) return undefined;
          const all = describeConfigs(await describe(context, resourceName), core.config.limits.payloadBytes);
          const asked = all.filter(({ name }) => !names?.length || names.includes(name));
          return { configs: asked.map((entry) => ({ ...entry, synonyms: includeSynonyms ? [entry] : [] })) };
        },
      ),
    })),
    handle(INCREMENTAL_ALTER_CONFIGS, async ({ resources, validateOnly }, context) => ({
      results: await answerEach({ core, context }, resources, identify, (resource) =>
        alter(
          context,
          resource,
          validateOnly,
          (topic) => new Map(resource.configs.map((each) => [each.name, valueAfter(each, topic)])),
        ),
      ),
    })),
    handle(ALTER_CONFIGS, async ({ resources, validateOnly }, context) => ({
      results: await answerEach({ core, context }, resources, identify, (resource) => {
        // This older request replaces all of the settings.
        const changes: ConfigChanges = new Map(SETTABLE.map((name) => [name, null]));
        for (const { name, value } of resource.configs) changes.set(name, value);
        return alter(context, resource, validateOnly, () => changes);
      }),
    })),
  ];
}
