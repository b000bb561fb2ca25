/** The HTTP transport. It has no rules of its own: it turns requests into calls on the core, and answers into bytes. */

import { randomUUID } from 'node:crypto';
import type { ServerOptions } from 'node:http';
import type { Duplex } from 'node:stream';
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { MAX_TOPIC_BYTES } from '../../../sdk/protocol/names.js';
import type { CoreConfig } from '../../core/api/config.js';
import type { Core } from '../../core/api/core.js';
import type { Operation } from '../../core/operations/operation.js';
import { invokeOperation, requireAccess } from '../../core/operations/run.js';
import { Type } from '../../core/operations/typebox.js';
import { addCors } from './cors.js';
import { type Authenticated, createAuthenticated } from './exchange.js';
import { addExportRoute } from './export-route.js';
import { refuseConnection, sendFailure } from './failures.js';
import { closeIdleConnectionsOnDrain } from './idle-connections.js';
import { refuseUnrouted } from './no-route.js';
import { addOpenApi, BINARY, content, describeRoute } from './openapi.js';
import { addPublishRoutes } from './publish-routes.js';
import { addPullRoute } from './pull-route.js';
import { addReadRoutes } from './read-routes.js';
import { Status } from './schemas.js';
import { addSignalRoute } from './signal-route.js';
import { REQUEST_ID_HEADER, traceOf } from './trace.js';

/** How long a client has to send a whole request. It does not bound the answer. */
const REQUEST_TIMEOUT_MS = 300_000;
/** 24 days, which is about the longest delay that a socket's timer accepts. */
const MAX_KEEP_ALIVE_MS = 24 * 86_400_000;
/** A stalled stream may buffer this much of the send budget. From Node 22 on, the default is four times as much. */
const SOCKET_BUFFER_BYTES = 16 * 1024;

/** The caller listens and closes. Routes may still be added, with `describeRoute` and `createAuthenticated`. */
export async function createHttpServer(core: Core): Promise<FastifyInstance> {
  const app = createApp(core);
  await addCors(app, core.config.corsOrigins);
  await addOpenApi(app);
  addProbes(app, core);
  const authenticated = createAuthenticated(core);
  addPublishRoutes(app, core, authenticated);
  addSignalRoute(app, authenticated);
  addReadRoutes(app, authenticated);
  addExportRoute(app, authenticated);
  addPullRoute(app, authenticated);
  addMetricsRoute(app, authenticated);
  for (const operation of core.operations) addOperation(app, authenticated, operation);
  return app;
}

function createApp(core: Core): FastifyInstance {
  const { authTimeoutMs, keepAliveMs } = core.config;
  const maxHeaderSize = headBytes(core.config);
  const limits: ServerOptions = {
    maxHeaderSize,
    highWaterMark: SOCKET_BUFFER_BYTES,
    requestTimeout: REQUEST_TIMEOUT_MS,
    headersTimeout: Math.min(authTimeoutMs, REQUEST_TIMEOUT_MS),
    connectionsCheckingInterval: Math.min(authTimeoutMs, 5000),
  };
  const fail = (error: unknown, request: FastifyRequest, reply: FastifyReply): void => {
    // Do not count a refusal if the client has already hung up.
    sendFailure(core, reply, error, !request.socket.destroyed);
  };
  const options = {
    requestTimeout: REQUEST_TIMEOUT_MS,
    keepAliveTimeout: Math.min(keepAliveMs, MAX_KEEP_ALIVE_MS),
    routerOptions: { maxParamLength: maxHeaderSize },
    return503OnClosing: false,
    frameworkErrors: fail,
    clientErrorHandler: (cause: Error, socket: Duplex) => refuseConnection(core, cause, socket),
    // An id that the client chose would be its own text in the log.
    genReqId: () => randomUUID(),
  };
  const app = core.tls
    ? (Fastify({
        ...options,
        https: { ...limits, ...core.tls, handshakeTimeout: authTimeoutMs },
      }) as unknown as FastifyInstance)
    : Fastify({ ...options, http: limits });
  // Zero means no limit. Otherwise Node silently drops the headers past its default count.
  app.server.maxHeadersCount = 0;
  closeIdleConnectionsOnDrain(app.server, core.draining);

  // Schemas are checked by the core, once for every transport, and a handler reads its own body.
  app.setValidatorCompiler(() => () => true);
  app.setSerializerCompiler(() => (data) => JSON.stringify(data));
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', (_request, _body, done) => done(null));

  app.setErrorHandler(fail);
  app.setNotFoundHandler((request, reply) => refuseUnrouted(core, request, reply));
  app.decorateRequest('caller');
  app.addHook('onRequest', (request, reply, done) => {
    reply.header(REQUEST_ID_HEADER, request.id);
    reply.header('cache-control', 'no-store').header('x-content-type-options', 'nosniff');
    done();
  });
  app.addHook('onSend', (_request, reply, _payload, done) => {
    if (core.draining.aborted) reply.header('connection', 'close');
    done();
  });
  return app;
}

/** Room for a URL and headers that are within every limit, and for a token. */
function headBytes({ limits }: CoreConfig): number {
  const query = limits.readTopics * (MAX_TOPIC_BYTES + 3) + 3 * limits.filterBytes;
  const message = limits.headerBytes + 32 * limits.headers + 9 * limits.keyBytes;
  return Math.max(query, message) + 32 * 1024;
}

function addProbes(app: FastifyInstance, core: Core): void {
  const probe = (name: string, summary: string): object =>
    describeRoute(`gateway.${name}`, summary, { security: [], response: { 200: Status } });
  app.get('/healthz', probe('health', 'Whether the process is alive'), () => ({ status: 'ok' }));
  app.get('/readyz', probe('ready', 'Whether to send requests here'), () => {
    const problem = core.problem();
    if (problem) throw new TopicmuxError('unavailable', problem);
    return { status: 'ok' };
  });
}

function addOperation(app: FastifyInstance, authenticated: Authenticated, operation: Operation): void {
  const { name, summary, method, path, params, query: querystring, textBody, response } = operation;
  const body = textBody ? content({ [textBody]: Type.String(), ...BINARY }) : operation.body;
  app.route({
    method,
    url: path,
    ...describeRoute(name, summary, { params, querystring, body, response: { '2xx': response } }),
    handler: authenticated(async ({ core, bodies, request, reply, caller, query, watch }) => {
      requireAccess(caller, operation.access);
      const answer = async (body: unknown): Promise<unknown> => {
        const params = { ...(request.params as object) };
        const result = await invokeOperation(
          operation,
          { caller, params, query, body, signal: watch() },
          core.scheduler,
        );
        return reply
          .code(result.status ?? 200)
          .type('application/json; charset=utf-8')
          .send(result.json ?? traceOf(core, request).explainResults(result.body));
      };
      if (textBody) return bodies.text(request.raw, caller, answer);
      return answer(method === 'GET' ? undefined : await bodies.json(request.raw, caller));
    }, operation.access),
  });
}

function addMetricsRoute(app: FastifyInstance, authenticated: Authenticated): void {
  const response = { 200: content({ 'text/plain': Type.String() }) };
  app.get(
    '/metrics',
    describeRoute('stats.metrics', 'Metrics for Prometheus', { response }),
    authenticated(async ({ core, caller, reply }) => {
      requireAccess(caller, 'metrics');
      return reply.type('text/plain; version=0.0.4; charset=utf-8').send(await core.metrics());
    }, 'metrics'),
  );
}
