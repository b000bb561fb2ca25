/** Publishing over HTTP: one payload as the body, or a batch. */

import { isUtf8 } from 'node:buffer';
import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyInstance } from 'fastify';
import type { Static } from 'typebox';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { sleep, systemClock } from '../../../storage/api/clock.js';
import { Draft, type DraftOptions, Format } from '../../../storage/api/message.js';
import { toUtf8 } from '../../codec/text.js';
import type { Core } from '../../core/api/core.js';
import type { Acknowledgements } from '../../core/api/messaging.js';
import { formatOf } from '../../core/messaging/publish/content-type.js';
import { payloadTooLarge } from '../../core/messaging/publish/draft-check.js';
import { requireAccess } from '../../core/operations/run.js';
import { checkParameters } from '../../core/operations/schema-check.js';
import { Type } from '../../core/operations/typebox.js';
import { parseBatch } from './batch-body.js';
import type { BodyLimit } from './body.js';
import type { Authenticated, Exchange } from './exchange.js';
import { JSON_TYPE } from './failures.js';
import { LonePublishes } from './lone-publishes.js';
import { content, describeRoute, PAYLOAD_BODY } from './openapi.js';
import { sendJson } from './outflow.js';
import { acknowledgement, batchAnswer } from './publish-answers.js';
import {
  Acknowledgement,
  BatchAnswer,
  BatchBody,
  BatchMessage,
  PublishQuery,
  ScheduledAcknowledgement,
  TopicParams,
} from './schemas.js';
import { traceOf } from './trace.js';

const REFUSED_BYTES_PER_MS = 1024;
const MAX_REFUSAL_DELAY_MS = 1000;
const HEADER_PREFIX = 'topicmux-header-';
/** The content type that curl sends by default. It says nothing about the payload, so it is ignored. */
const FORM_TYPE = /^application\/x-www-form-urlencoded\s*(;|$)/i;

export function addPublishRoutes(app: FastifyInstance, core: Core, authenticated: Authenticated): void {
  const lone = new LonePublishes(core);
  const { limits } = core.config;
  const limit = { maxBytes: limits.payloadBytes, error: () => payloadTooLarge(limits) };
  app.post(
    '/v1/topics/:topic/messages',
    describeRoute('messages.publish', 'Publish the body as one message', {
      params: TopicParams,
      querystring: PublishQuery,
      headers: Type.Object({ 'Idempotency-Key': BatchMessage.properties.id }),
      body: PAYLOAD_BODY,
      response: { 201: Acknowledgement, 202: ScheduledAcknowledgement },
    }),
    authenticated((exchange) => publishOne(exchange, lone, limit)),
  );

  app.post(
    '/v1/messages',
    describeRoute('messages.publishBatch', 'Publish a batch to any topics', {
      body: content({ 'application/json': BatchBody, 'application/x-ndjson': BatchMessage }),
      response: { 200: BatchAnswer, 207: BatchAnswer },
    }),
    authenticated((exchange) => publishBatch(exchange, lone)),
  );
}

function publishOne(exchange: Exchange, lone: LonePublishes, limit: BodyLimit): Promise<void> {
  const { bodies, request, caller, query } = exchange;
  const { topic } = request.params as Static<typeof TopicParams>;
  const { headers } = request.raw;
  const options = Object.assign(checkParameters(PublishQuery, query, 'query parameter'), fieldsIn(headers));
  return bodies.use(request.raw, caller, limit, async (body) => {
    const draft = draftOfBody(topic, body, headers, options as DraftOptions);
    const { acks: stored, index } = lone.add(caller, draft);
    const acks = await stored;
    if (acks.errors.has(index)) throw acks.errors.get(index);
    sendJson(exchange, acks.scheduled?.has(index) ? 202 : 201, acknowledgement(draft.topic, acks, index));
  });
}

/** A body is a payload of its declared type. Without one, it is text if it can be. */
export function draftOfBody(topic: string, body: Buffer, headers: IncomingHttpHeaders, options: DraftOptions): Draft {
  const declared = headers['content-type'];
  if (declared && !FORM_TYPE.test(declared)) options.contentType = declared;
  const guessed = (): Format => (isUtf8(body) ? Format.Text : Format.Bytes);
  const format = options.contentType === undefined ? guessed() : formatOf(options.contentType);
  return Draft.of(topic, format === Format.Json ? toUtf8(body) : body, format, options);
}

function publishBatch(
  { core, bodies, request, reply, caller, query }: Exchange,
  lone: LonePublishes,
): Promise<unknown> {
  requireAccess(caller, 'tenant');
  checkParameters(undefined, query, 'query parameter');
  if (Object.keys(fieldsIn(request.headers)).length > 0) {
    const message =
      'Idempotency-Key and Topicmux-Header-* are for one message. In a batch, give each its "id" and "headers".';
    throw new TopicmuxError('invalid_request', message);
  }
  // A caller that is already over its rate is turned away before its body costs anything.
  core.quotas.admit(caller, 0, 0);
  let bodyBytes = 0;
  const answer = bodies.use(request.raw, caller, undefined, async (body, hold) => {
    bodyBytes = body.length;
    const { drafts, scanned, locate } = await parseBatch(body, caller, core.config.limits, core.scheduler);
    lone.flush();
    const trace = traceOf(core, request);
    let acks: Acknowledgements;
    try {
      acks = await core.messaging.publish(caller, drafts, { atomic: true, scanned });
    } catch (error) {
      throw error instanceof TopicmuxError && error.index !== undefined ? locate(error, error.index) : error;
    }
    const json = await batchAnswer(core.scheduler, caller, drafts, acks, trace);
    // An answer can be several times the size of its request, and stays until the client has read it.
    hold(json.length);
    return reply
      .code(acks.errors.size > 0 ? 207 : 200)
      .type(JSON_TYPE)
      .send(json);
  });
  return answer.catch(async (error: unknown) => {
    // Even a refused batch had to be parsed. Delay the answer by its size, to slow a client that ignores Retry-After.
    const retryAfterMs = error instanceof TopicmuxError ? (error.retryAfterMs ?? 0) : 0;
    const delayMs = Math.min(Math.floor(bodyBytes / REFUSED_BYTES_PER_MS), MAX_REFUSAL_DELAY_MS);
    if (retryAfterMs > 0 && delayMs > 0) await sleep(systemClock, delayMs, core.draining);
    throw error;
  });
}

/** The parts of a message that travel as HTTP headers. */
export function fieldsIn(headers: IncomingHttpHeaders): Pick<DraftOptions, 'id' | 'headers'> {
  const fields: Pick<DraftOptions, 'id' | 'headers'> = {};
  const id = headers['idempotency-key'];
  if (id !== undefined) fields.id = headerText(id as string);
  let own: [string, string][] | undefined;
  for (const name in headers) {
    if (!name.startsWith(HEADER_PREFIX)) continue;
    own ??= [];
    own.push([name.slice(HEADER_PREFIX.length), headerText(headers[name] as string)]);
  }
  if (own) fields.headers = Object.fromEntries(own);
  return fields;
}

/** Node reads a header as Latin-1, which is what browsers send. Most other clients send UTF-8. */
function headerText(value: string): string {
  const bytes = Buffer.from(value, 'latin1');
  return isUtf8(bytes) ? bytes.toString() : value;
}
