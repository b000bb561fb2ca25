/** `/openapi.json`, generated from the schemas that the routes are declared with and validate against. */
import { createRequire } from 'node:module';
import swagger from '@fastify/swagger';
import type { FastifyInstance, FastifySchema } from 'fastify';
import type { TObject, TSchema } from 'typebox';
import { Type } from '../../core/operations/typebox.js';
import { Failure } from './schemas.js';

type Json = Record<string, unknown>;

const TENANT_HEADER = {
  'Topicmux-Tenant': Type.Optional(Type.String({ description: 'For the admin key: the tenant to act on.' })),
};

/** For a body of any content type. Generators skip an operation that has only a wildcard, or only NDJSON. */
export const BINARY = { 'application/octet-stream': Type.String({ format: 'binary' }) };

export const PAYLOAD_BODY = {
  description: 'The payload. It may have any other content type too, which is stored with it.',
  ...content(BINARY),
};

/** A route's options. `name` is the operation's, as in `topics.describe`; the part before its dot groups it. */
export function describeRoute(name: string, summary: string, schema: FastifySchema): { schema: FastifySchema } {
  const parts = Object.entries(schema).filter(([, part]) => part !== undefined);
  const response = { ...(schema.response as object), default: { description: 'A failure', ...Failure } };
  // A route that states its own security takes no credential, and so no tenant.
  if (!schema.security) {
    parts.push(['headers', Type.Object({ ...(schema.headers as TObject | undefined)?.properties, ...TENANT_HEADER })]);
  }
  return { schema: { ...Object.fromEntries(parts), operationId: name, summary, tags: [name.split('.')[0]], response } };
}

/** A body that comes in several content types. */
export function content(schemas: Record<string, TSchema>): object {
  return { content: Object.fromEntries(Object.entries(schemas).map(([type, schema]) => [type, { schema }])) };
}

/** Moves each schema that has a title into `shared`, and leaves a reference in its place. */
function shareNamed(part: unknown, shared: Json): unknown {
  if (Array.isArray(part)) return part.map((item) => shareNamed(item, shared));
  if (part === null || typeof part !== 'object') return part;
  const copy = Object.fromEntries(Object.entries(part).map(([name, value]) => [name, shareNamed(value, shared)]));
  if (typeof copy.title !== 'string') return copy;
  const { description, ...schema } = copy;
  shared[copy.title] = schema;
  return { $ref: `#/components/schemas/${copy.title}`, description };
}

/** Call it before adding routes: it learns of each as it is added. */
export async function addOpenApi(app: FastifyInstance): Promise<void> {
  const { version, description } = createRequire(import.meta.url)('topicmux/package.json');
  await app.register(swagger, {
    convertConstToEnum: false,
    transformObject(documents) {
      const { paths, components, ...rest } = (documents as { openapiObject: Json }).openapiObject;
      const schemas: Json = {};
      return { ...rest, paths: shareNamed(paths, schemas), components: { ...(components as Json), schemas } } as Json;
    },
    openapi: {
      openapi: '3.1.0',
      info: { title: 'topicmux', version, description },
      components: { securitySchemes: { bearer: { type: 'http', scheme: 'bearer', description: 'A key or a token.' } } },
      security: [{ bearer: [] }],
    },
  });
  const response = { 200: Type.Object({ openapi: Type.String() }) };
  app.get('/openapi.json', describeRoute('gateway.openapi', 'This document', { security: [], response }), () =>
    app.swagger(),
  );
}
