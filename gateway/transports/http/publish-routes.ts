/** Publishing over HTTP: one payload as the body, or a batch. */

import { isUtf8 } from 'node:buffer';
import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyInstance } from 'fastify';
import type { Static } from 'typebox';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { formatGeneration } from '../../../sdk/protocol/names.js';
import { sleep, systemClock } from '../../../storage/api/clock.js';
import { Draft, type DraftOptions, Format } from '../../../storage/api/message.js';
import { toUtf8 } from '../../codec/text.js';
import type { Caller } from '../../core/api/caller.js';
import type { Acknowledgements } from '../../core/api/messaging.js';
import { formatOf } from '../../core/messaging/publish/content-type.js';
import { payloadTooLarge } from '../../core/messaging/publish/draft-check.js';
import { requireAccess } from '../../core/operations/run.js';
import { checkParameters } from '../../core/operations/schema-check.js';
import { Type } from '../../core/operations/typebox.js';
import type { Scheduler } from '../../scheduling/scheduler.js';
import { parseBatch } from './batch-body.js';
import type { Authenticated, Exchange } from './exchange.js';
import { JSON_TYPE, reportFailure } from './failures.js';
import { content, describeRoute } from './openapi.js';
import { Acknowledgement, BatchAnswer, BatchBody, BatchMessage, PublishQuery, TopicParams } from './schemas.js';

const REFUSED_BYTES_PER_MS = 1024;
const MAX_REFUSAL_DELAY_MS = 1000;
const RESULTS_BETWEEN_CHECKS = 1024;
const HEADER_PREFIX = 'topicmux-header-';
/** The content type that curl sends by default. It says nothing about the payload, so it is ignored. */
const FORM_TYPE = /^application\/x-www-form-urlencoded\s*(;|$)/i;

export function addPublishRoutes(app: FastifyInstance, authenticated: Authenticated): void {
  app.post(
    '/v1/topics/:topic/messages',
    describeRoute('messages.publish', 'Publish the body as one message', {
      params: TopicParams,
      querystring: PublishQuery,
      headers: Type.Object({ 'Idempotency-Key': BatchMessage.properties.id }),
      body: content({ '*/*': Type.Unknown() }),
      response: { 201: Acknowledgement },
    }),
    authenticated(publishOne),
  );

  app.post(
    '/v1/messages',
    describeRoute('messages.publishBatch', 'Publish a batch to any topics', {
      body: content({ 'application/json': BatchBody, 'application/x-ndjson': BatchMessage }),
      response: { 200: BatchAnswer, 207: BatchAnswer },
    }),
    authenticated(publishBatch),
  );
}

function publishOne({ core, bodies, request, reply, caller, query }: Exchange): Promise<unknown> {
  const { limits } = core.config;
  const { topic } = request.params as Static<typeof TopicParams>;
  const options: DraftOptions = {
    ...checkParameters(PublishQuery, query, 'query parameter'),
    ...fieldsIn(request.headers),
  };
  const limit = { maxBytes: limits.payloadBytes, error: () => payloadTooLarge(limits) };
  return bodies.use(request.raw, caller, limit, async (body) => {
    const declared = request.headers['content-type'];
    if (declared && !FORM_TYPE.test(declared)) options.contentType = declared;
    const guessed = (): Format => (isUtf8(body) ? Format.Text : Format.Bytes);
    const format = options.contentType === undefined ? guessed() : formatOf(options.contentType);
    const draft = Draft.of(topic, format === Format.Json ? toUtf8(body) : body, format, options);
    const acks = await core.messaging.publish(caller, [draft], { atomic: false });
    if (acks.errors.size > 0) throw acks.errors.get(0);
    return reply
      .code(201)
      .type(JSON_TYPE)
      .send(acknowledgement(draft, acks, 0));
  });
}

function publishBatch({ core, bodies, request, reply, caller, query }: Exchange): Promise<unknown> {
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
    let acks: Acknowledgements;
    try {
      const onPartitionFailure = (error: TopicmuxError): void => void reportFailure(error, core.log);
      acks = await core.messaging.publish(caller, drafts, { atomic: true, scanned, onPartitionFailure });
    } catch (error) {
      throw error instanceof TopicmuxError && error.index !== undefined ? locate(error, error.index) : error;
    }
    const text = await batchAnswer(core.scheduler, caller, drafts, acks);
    // An answer can be several times the size of its request, and stays until the client has read it.
    hold(text.length);
    return reply
      .code(acks.errors.size > 0 ? 207 : 200)
      .type(JSON_TYPE)
      .send(text);
  });
  return answer.catch(async (error: unknown) => {
    // Even a refused batch had to be parsed. Delay the answer by its size, to slow a client that ignores Retry-After.
    const retryAfterMs = error instanceof TopicmuxError ? (error.retryAfterMs ?? 0) : 0;
    const delayMs = Math.min(Math.floor(bodyBytes / REFUSED_BYTES_PER_MS), MAX_REFUSAL_DELAY_MS);
    if (retryAfterMs > 0 && delayMs > 0) await sleep(systemClock, delayMs, core.draining);
    throw error;
  });
}

async function batchAnswer(
  scheduler: Scheduler,
  caller: Caller,
  drafts: Draft[],
  acks: Acknowledgements,
): Promise<string> {
  const failures = new Map<TopicmuxError, string>();
  const results: string[] = [];
  for (const [index, draft] of drafts.entries()) {
    if (index % RESULTS_BETWEEN_CHECKS === RESULTS_BETWEEN_CHECKS - 1 && scheduler.turnIsOver())
      await scheduler.takeTurn(caller);
    const error = acks.errors.get(index);
    if (error && !failures.has(error)) failures.set(error, JSON.stringify({ error }));
    results.push(error ? (failures.get(error) as string) : acknowledgement(draft, acks, index));
  }
  return `{"results":[${results.join(',')}],"failed":${acks.errors.size}}`;
}

function acknowledgement(draft: Draft, acks: Acknowledgements, index: number): string {
  const generation = formatGeneration(acks.partitions[index], acks.topicIds[index]);
  const rest = `"offset":${acks.offsets[index]},"generation":"${generation}","duplicate":${acks.duplicates[index] === 1}`;
  return `{"topic":${JSON.stringify(draft.topic)},${rest}}`;
}

/** The parts of a message that travel as HTTP headers. */
function fieldsIn(headers: IncomingHttpHeaders): Pick<DraftOptions, 'id' | 'headers'> {
  const id = headers['idempotency-key'];
  const own = Object.keys(headers)
    .filter((name) => name.startsWith(HEADER_PREFIX))
    .map((name) => [name.slice(HEADER_PREFIX.length), headerText(headers[name] as string)]);
  return {
    ...(id !== undefined && { id: headerText(id as string) }),
    ...(own.length > 0 && { headers: Object.fromEntries(own) }),
  };
}

/** Node reads a header as Latin-1, which is what browsers send. Most other clients send UTF-8. */
function headerText(value: string): string {
  const bytes = Buffer.from(value, 'latin1');
  return isUtf8(bytes) ? bytes.toString() : value;
}
