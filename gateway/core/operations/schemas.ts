/** The parts that the operations' schemas share. */

import type { TNull, TObject, TProperties, TSchema, TUnion } from 'typebox';
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { ListedHeader } from '../../../sdk/protocol/fields.js';
import type { Control } from '../../../storage/api/control.js';
import { invalidRequest } from '../api/errors.js';
import type { FactSpace } from '../control/facts.js';
import { Type } from './typebox.js';

const DEFAULT_PAGE_ITEMS = 100;
const MAX_PAGE_ITEMS = 10_000;
const ITEMS_PER_TURN = 1000;

/** An object that refuses unknown fields. */
export function Strict<P extends TProperties>(properties: P): TObject<P> {
  return Type.Object(properties, { additionalProperties: false });
}

/** Gives a schema the name under which the OpenAPI document shares it, and generated clients know it. */
export function Named<S extends TSchema>(title: string, schema: S): S {
  return Object.assign(schema, { title });
}

export function Nullable<S extends TSchema>(schema: S): TUnion<[S, TNull]> {
  return Type.Union([schema, Type.Null()]);
}

export const Text = Type.String({ minLength: 1 });
export const Count = Type.Integer({ minimum: 0, maximum: Number.MAX_SAFE_INTEGER });
export const Positive = Type.Integer({ minimum: 1, maximum: Number.MAX_SAFE_INTEGER });
export const Time = Type.Integer({ description: 'Milliseconds since 1970.' });
export const Duration = Type.String({ description: 'A duration, such as 30s or 7d.' });
export const Size = Type.Union([Count, Type.String()], { description: 'Bytes, or a size such as 10MB.' });

export const Unreachable = Type.Optional(
  Type.Array(Text, { description: 'In a cluster: the nodes that did not answer, if there were any.' }),
);
export const RequestId = Type.String({ description: "Finds the refusal in the gateway's log." });

export const KafkaFields = Named(
  'KafkaFields',
  Strict({
    timestamp: Type.Integer({ description: "The Kafka producer's time, in milliseconds since 1970." }),
    nullValue: Type.Optional(Type.Literal(true)),
    headers: Type.Optional(
      Type.Unsafe<ListedHeader[]>(
        Type.Array(Type.Array(Nullable(Type.String())), {
          description: 'Each is a name, and a value in base64 or null.',
        }),
      ),
    ),
  }),
);

export const PAGE_QUERY = {
  after: Type.Optional(Type.String({ maxLength: 1024, description: 'The `next` of the page before.' })),
  limit: Type.Optional(Type.Integer({ minimum: 1, maximum: MAX_PAGE_ITEMS, default: DEFAULT_PAGE_ITEMS })),
};

export function Listing(name: string, item: TSchema): TSchema {
  return Type.Object({ [name]: Type.Array(item), next: Nullable(Type.String()) });
}

/** Cuts a page from `found`, which was read with one item more than `limit` to learn whether any follow. */
export function cutPage<T>(found: T[], limit: number, keyOf: (item: T) => string): { items: T[]; next: string | null } {
  const items = found.slice(0, limit);
  return { items, next: found.length > limit ? keyOf(items[limit - 1]) : null };
}

/** How many items to put on a page. One page is built in one turn of the event loop, so a large one is cut short. */
export function pageSize(limit: number | undefined): number {
  return Math.min(limit ?? DEFAULT_PAGE_ITEMS, ITEMS_PER_TURN);
}

export function invalidAfter(): TopicmuxError {
  return invalidRequest('"after" is not from this listing. Pass the "next" of the page before.');
}

/** One page of a tenant's facts in key order, leaving out those whose keys are not `visible`. */
export function pageOfFacts<T>(
  control: Control,
  { space, tenant, visible }: { space: FactSpace<T>; tenant: number; visible?: (key: string) => boolean },
  query: { after?: string; limit?: number },
): { items: { key: string; value: T }[]; next: string | null } {
  const limit = pageSize(query.limit);
  const found: { key: string; value: T }[] = [];
  for (const facts of space.scan(control, tenant, { after: query.after })) {
    found.push(...(visible ? facts.filter(({ key }) => visible(key)) : facts));
    if (found.length > limit) break;
  }
  return cutPage(found, limit, ({ key }) => key);
}
