/** A view's definition: from a request to its stored form, and from that to an answer. */
import type { View, ViewConfig } from '../../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { MINE, normalizeTopic } from '../../../sdk/protocol/names.js';
import type { Caller } from '../api/caller.js';
import type { Limits } from '../api/config.js';
import { invalidRequest, malformed } from '../api/errors.js';
import { isKafkaName, KAFKA_NAME_RULE } from '../api/kafka-names.js';
import type { ControlPlane } from '../control/control-plane.js';
import { VIEWS, type ViewFact } from '../control/facts.js';
import { compileFilter } from '../filter/filter.js';
import { checkTopicList } from '../messaging/read/read-plan.js';
import { Nullable, Text } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';

export const MAX_VIEWS = 256;
export const VIEW_CONFIG = {
  topics: Type.Array(Text, { minItems: 1 }),
  filter: Type.Optional(Nullable(Type.String())),
};

export type ViewSettings = Pick<ViewFact, 'topics' | 'filter'>;

/** A view is named as a topic is, so that a grant can cover it, and only with what Kafka can spell. */
export function checkViewName(text: string): string {
  if (isKafkaName(text)) return normalizeTopic(text);
  throw invalidRequest(`${quote(text)} is not a valid view name. ${KAFKA_NAME_RULE}.`);
}

export function parseView(config: ViewConfig, limits: Limits): ViewSettings {
  const topics = checkTopicList(config.topics, limits);
  if (topics.includes(MINE)) throw malformed('topics', `names and patterns. Only a member's token can read "${MINE}"`);
  const filter = config.filter ?? undefined;
  if (filter !== undefined) compileFilter(filter, limits);
  return { topics, filter };
}

export function presentView(view: string, { topics, filter, createdAt }: ViewFact): View {
  return { view, topics, filter: filter ?? null, createdAt };
}

/** Creates the view, or replaces its settings. It keeps its `id` then, and with that its consumers' offsets. */
export async function storeView(
  { store, audit, clock }: Pick<ControlPlane, 'store' | 'audit' | 'clock'>,
  caller: Caller,
  name: string,
  settings: ViewSettings & { createdAt?: number },
): Promise<{ fact: ViewFact; created: boolean }> {
  const tenant = caller.tenant.id;
  const old = VIEWS.get(store.control, tenant, name);
  if (!old && VIEWS.list(store.control, tenant, { limit: MAX_VIEWS }).length === MAX_VIEWS) {
    throw new TopicmuxError('quota_exceeded', `A tenant can have ${MAX_VIEWS} views. Delete some.`);
  }
  const createdAt = old?.createdAt ?? settings.createdAt ?? Math.floor(clock.now());
  const factOf = (number: number): ViewFact => ({ ...settings, id: old?.id ?? number, createdAt });
  const entry = { action: 'views.put', target: { kind: 'view' }, label: name } as const;
  const event = await audit.commit(caller, entry, ({ number }) => [VIEWS.set(tenant, name, factOf(number))]);
  return { fact: factOf(event.number), created: !old };
}
