/** `/openapi.json`, generated from the schemas that the routes are declared with and validate against. */
import { createRequire } from 'node:module';
import swagger from '@fastify/swagger';
import type { FastifyInstance, FastifySchema } from 'fastify';
import type { TSchema } from 'typebox';
import { Type } from '../../core/operations/typebox.js';
import { Failure } from './schemas.js';

/** A route's options. `name` is the operation's, as in `topics.describe`; the part before its dot groups it. */
export function describeRoute(name: string, summary: string, schema: FastifySchema): { schema: FastifySchema } {
  const parts = Object.entries(schema).filter(([, part]) => part !== undefined);
  const response = { ...(schema.response as object), default: { description: 'A failure', ...Failure } };
  return { schema: { ...Object.fromEntries(parts), operationId: name, summary, tags: [name.split('.')[0]], response } };
}

/** A body that comes in several content types. */
export function content(schemas: Record<string, TSchema>): object {
  return { content: Object.fromEntries(Object.entries(schemas).map(([type, schema]) => [type, { schema }])) };
}

/** Call it before adding routes: it learns of each as it is added. */
export async function addOpenApi(app: FastifyInstance): Promise<void> {
  const { version, description } = createRequire(import.meta.url)('topicmux/package.json');
  await app.register(swagger, {
    convertConstToEnum: false,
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
