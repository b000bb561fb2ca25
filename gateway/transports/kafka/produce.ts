/**
 * Produce and InitProducerId.
 *
 * Invariant: all of a request's batches are with the partitions before the connection's next request starts, so
 * pipelined requests keep their order and share commits. A request that is over a rate waits, and holds back the rest.
 */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { sleep } from '../../../storage/api/clock.js';
import type { Core } from '../../core/api/core.js';
import type { ProduceResult } from '../../core/api/records.js';
import { viewIsReadOnly } from '../../core/messaging/publish/outcomes.js';
import { noAccess } from '../../core/topics/directory.js';
import { Code, errorCodeOf, explain, KafkaRefusal } from './errors.js';
import { type Broker, type Handler, handle, type RequestContext } from './handler.js';
import { requireKafkaName } from './names.js';
import { type ParsedBatch, parseBatch, producerOf } from './produced-batch.js';
import { INIT_PRODUCER_ID, PRODUCE } from './wire/data-apis.js';
import type { RequestOf, ResponseOf } from './wire/schema.js';

const FIRST_SERVED_VERSION = 3;
/** Roughly the memory of a draft, beside its record's bytes. */
const DRAFT_BYTES = 256;
const SEQUENCE_ERRORS = { outOfOrder: Code.OUT_OF_ORDER_SEQUENCE_NUMBER, staleEpoch: Code.INVALID_PRODUCER_EPOCH };

type Request = RequestOf<typeof PRODUCE>;

interface Answer {
  index: number;
  errorCode: number;
  errorMessage: string | null;
  baseOffset: number;
}

export function produceHandlers({ core }: Broker): Handler[] {
  return [
    handle(PRODUCE, (request, context) => new Production(core, context).serve(request)),
    handle(
      INIT_PRODUCER_ID,
      ({ transactionalId }, { caller }) => {
        if (transactionalId !== null) throw noTransactions();
        return { producerId: core.records.newProducerId(caller), producerEpoch: 0 };
      },
      (_, errorCode) => ({ errorCode }),
    ),
  ];
}

/** With any other code, librdkafka tries again until it times out. */
function noTransactions(): KafkaRefusal {
  return new KafkaRefusal(Code.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, 'Transactions are not served.');
}

function refusalOf({ transactionalId, acks }: Request, version: number): KafkaRefusal | undefined {
  if (version < FIRST_SERVED_VERSION) return new KafkaRefusal(Code.UNSUPPORTED_VERSION, 'The client is too old.');
  if (transactionalId !== null) return noTransactions();
  return Math.abs(acks) > 1 ? new KafkaRefusal(Code.INVALID_REQUIRED_ACKS, '"acks" must be -1, 0 or 1.') : undefined;
}

/** One request. Its batches go to the core in one call, unless they are too much to hold or repeat a topic. */
class Production {
  readonly #core: Core;
  readonly #context: RequestContext;
  #gathered = new Map<string, { batch: ParsedBatch; answer: Answer }>();
  #gatheredBytes = 0;
  #releases: (() => void)[] = [];
  #throttleTimeMs = 0;
  #failure: KafkaRefusal | undefined;

  constructor(core: Core, context: RequestContext) {
    this.#core = core;
    this.#context = context;
  }

  async serve(request: Request): Promise<ResponseOf<typeof PRODUCE> | undefined> {
    const { scheduler, config } = this.#core;
    const refusal = refusalOf(request, this.#context.version);
    const topics: { name: string; partitions: Answer[] }[] = [];
    for (const { name, partitions } of request.topics) {
      const answers: Answer[] = [];
      topics.push({ name, partitions: answers });
      for (const { index, records } of partitions) {
        if (this.#gathered.has(name) || this.#gatheredBytes > config.limits.requestBytes) await this.#store();
        if (scheduler.turnIsOver()) await scheduler.takeTurn(this.#context.caller);
        const answer: Answer = { index, errorCode: Code.NONE, errorMessage: null, baseOffset: -1 };
        answers.push(answer);
        if (refusal) this.#fail(answer, refusal);
        else this.#gather(name, records, answer);
      }
    }
    await this.#store(this.#context.proceed);
    if (request.acks !== 0) return { topics, throttleTimeMs: this.#throttleTimeMs };
    // As on Kafka, a producer that wants no answers learns of a failure by losing its connection.
    if (this.#failure) throw this.#failure;
    return undefined;
  }

  #gather(topic: string, records: Buffer | null, answer: Answer): void {
    const { caller, hold } = this.#context;
    try {
      requireKafkaName(topic);
      // The core checks this too, but only after the batch has been decompressed.
      if (!caller.allows('publish', topic) && !caller.allowsAsMember('publish', topic)) throw noAccess();
      if (answer.index !== 0) {
        // A membership is not checked here, so a member learns nothing of the name.
        if (!caller.allows('publish', topic)) throw noAccess();
        // A client would go on trying a partition that Metadata shows and that is called unknown here.
        if (this.#core.views.namesOf(caller).has(topic)) throw viewIsReadOnly();
        throw new KafkaRefusal(Code.UNKNOWN_TOPIC_OR_PARTITION, `The topic ${quote(topic)} has only partition 0.`);
      }
      const batch = this.#parse(topic, records);
      const bytes = batch.bytes + DRAFT_BYTES * batch.drafts.length;
      this.#gathered.set(topic, { batch, answer });
      this.#gatheredBytes += bytes;
      this.#releases.push(hold(bytes));
    } catch (thrown) {
      this.#fail(answer, thrown);
    }
  }

  #parse(topic: string, records: Buffer | null): ParsedBatch {
    try {
      return parseBatch(topic, records, this.#core.config.limits);
    } catch (thrown) {
      const producer = producerOf(records);
      if (producer) this.#core.records.refused(this.#context.caller, topic, producer);
      throw thrown;
    }
  }

  async #store(onHandedOver?: () => void): Promise<void> {
    const gathered = [...this.#gathered.values()];
    const releases = this.#releases;
    [this.#gathered, this.#gatheredBytes, this.#releases] = [new Map(), 0, []];
    if (gathered.length === 0) return;
    const { stored } = await this.#handOver(gathered.map(({ batch }) => batch));
    onHandedOver?.();
    try {
      for (const [at, { offset, error, sequenceError }] of (await stored).entries()) {
        const { answer } = gathered[at];
        if (!error) answer.baseOffset = offset;
        else this.#fail(answer, error, sequenceError ? SEQUENCE_ERRORS[sequenceError] : produceCodeOf(error));
      }
    } catch (thrown) {
      const { errorCode, errorMessage } = explain(this.#context.trace, thrown);
      for (const { answer } of gathered) this.#note(answer, errorCode, errorMessage);
    }
    for (const release of releases) release();
  }

  /** Rejects, which closes the connection, if that is closing before the rate allows the batches. */
  async #handOver(batches: ParsedBatch[]): Promise<{ stored: Promise<ProduceResult[]> }> {
    const { records, clock } = this.#core;
    const { caller, signal, trace } = this.#context;
    for (;;) {
      try {
        await this.#core.confirm();
        return { stored: records.produce(caller, batches) };
      } catch (thrown) {
        if (!(thrown instanceof TopicmuxError && thrown.code === 'rate_limited'))
          return { stored: Promise.reject(thrown) };
        if (signal.aborted) throw thrown;
        trace.refuse(thrown);
        const waitMs = Math.ceil(thrown.retryAfterMs ?? 1);
        this.#throttleTimeMs += waitMs;
        await sleep(clock, waitMs, signal);
      }
    }
  }

  #fail(answer: Answer, thrown: unknown, code?: number): void {
    const { errorCode, errorMessage } = explain(this.#context.trace, thrown, code);
    this.#note(answer, errorCode, errorMessage);
  }

  #note(answer: Answer, errorCode: number, errorMessage: string): void {
    Object.assign(answer, { errorCode, errorMessage });
    this.#failure ??= new KafkaRefusal(errorCode, errorMessage);
  }
}

function produceCodeOf(error: TopicmuxError): number {
  return error.code === 'invalid_request' ? Code.INVALID_RECORD : errorCodeOf(error);
}
