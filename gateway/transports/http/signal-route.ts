/** Sending a signal over HTTP. The body is its payload, as for a publish of one message. */
import type { FastifyInstance } from 'fastify';
import type { Static } from 'typebox';
import { MAX_SIGNAL_BYTES, signalTooLarge } from '../../../sdk/protocol/presence.js';
import { checkParameters } from '../../core/operations/schema-check.js';
import { Strict } from '../../core/operations/schemas.js';
import type { Authenticated } from './exchange.js';
import { describeRoute, PAYLOAD_BODY } from './openapi.js';
import { draftOfBody, fieldsIn } from './publish-routes.js';
import { PublishQuery, TopicParams } from './schemas.js';

const SignalQuery = Strict({ publisher: PublishQuery.properties.publisher });
const LIMIT = { maxBytes: MAX_SIGNAL_BYTES, error: signalTooLarge };

export function addSignalRoute(app: FastifyInstance, authenticated: Authenticated): void {
  app.post(
    '/v1/topics/:topic/signals',
    describeRoute('signals.send', "Send the body to the topic's readers without storing it", {
      params: TopicParams,
      querystring: SignalQuery,
      body: PAYLOAD_BODY,
      response: { 202: TopicParams },
    }),
    authenticated(({ core, bodies, request, reply, caller, query }) => {
      const params = request.params as Static<typeof TopicParams>;
      const options = { ...checkParameters(SignalQuery, query, 'query parameter'), ...fieldsIn(request.headers) };
      return bodies.use(request.raw, caller, LIMIT, async (body) => {
        const { topic } = await core.signals.send(caller, draftOfBody(params.topic, body, request.headers, options));
        return reply.code(202).send({ topic });
      });
    }),
  );
}
