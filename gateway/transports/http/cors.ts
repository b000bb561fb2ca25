/** Lets pages of the allowed origins call the gateway. */
import cors from '@fastify/cors';
import type { FastifyInstance } from 'fastify';

const OPTIONS = {
  methods: ['GET', 'HEAD', 'PUT', 'POST', 'DELETE'],
  exposedHeaders: 'Retry-After, X-Request-Id',
  maxAge: 7200,
  strictPreflight: false,
};

export async function addCors(app: FastifyInstance, origins: string[]): Promise<void> {
  if (!origins.includes('*')) {
    if (origins.length > 0) await app.register(cors, { ...OPTIONS, origin: origins });
    return;
  }
  // Every answer gets the same headers, which the plugin would work out anew. In a scope, it sees only preflights.
  app.addHook('onRequest', (_request, reply, done) => {
    reply.header('access-control-allow-origin', '*').header('access-control-expose-headers', OPTIONS.exposedHeaders);
    done();
  });
  await app.register(async (scope) => {
    await scope.register(cors, { ...OPTIONS, origin: '*' });
  });
}
