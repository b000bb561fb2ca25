/**
 * What the gateway counts as it works.
 *
 * Invariant: it is told once for a batch, a page or a request, never for each message, and every label comes from a
 * fixed list. So the metrics do not grow with topics or tenants.
 */

import { Histogram } from 'prom-client';
import type { ErrorCode, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Traffic } from '../../../sdk/protocol/traffic.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import type { Caller } from '../../core/api/caller.js';
import type { Acknowledgements } from '../../core/api/messaging.js';
import type { ProducedBatch, ProduceResult } from '../../core/api/records.js';
import type { Meters } from '../../core/api/services.js';
import type { Operation } from '../../core/operations/operation.js';
import { type Deliveries, isBilled } from '../../core/traffic/deliveries.js';

const SECONDS_BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];

function durations<Label extends string>(name: string, help: string, labelNames: Label[] = []): Histogram<Label> {
  // Each gateway in a process has its own, so none goes in the library's global registry.
  return new Histogram({ name, help, labelNames, buckets: SECONDS_BUCKETS, registers: [] });
}

export class GatewayMeters implements Meters {
  published = 0;
  delivered = 0;
  readonly refusals: Partial<Record<ErrorCode, number>> = {};
  readonly publishSeconds = durations('topicmux_publish_duration_seconds', 'From taking a batch until it is durable.');
  readonly readSeconds = durations('topicmux_read_duration_seconds', 'Reading one page from the log.');
  readonly operationSeconds = durations(
    'topicmux_operation_duration_seconds',
    'Running any other request, with the wait that it asked for.',
    ['operation'],
  );
  /** A lone message's refusal also fails its request, and must count once. */
  readonly #counted = new WeakSet<TopicmuxError>();
  readonly #deliveries: Deliveries;

  constructor(deliveries: Deliveries) {
    this.#deliveries = deliveries;
  }

  deliver(reader: Caller, messages: readonly StoredMessage[]): void {
    this.delivered += messages.length;
    if (isBilled(reader)) this.#deliveries.countMessages(messages);
  }

  deliverBatches(reader: Caller, traffic: Traffic): void {
    this.delivered += traffic.messages;
    if (isBilled(reader)) this.#deliveries.count(reader.tenant.id, traffic);
  }

  watchPublish(result: Promise<Acknowledgements>): void {
    const startedMs = performance.now();
    const count = ({ offsets, errors }: Acknowledgements): void => {
      this.publishSeconds.observe((performance.now() - startedMs) / 1000);
      this.published += offsets.length - errors.size;
      for (const error of errors.values()) {
        this.#refuse(error.code);
        this.#counted.add(error);
      }
    };
    result.then(count, () => {});
  }

  watchProduce(batches: ProducedBatch[], results: Promise<ProduceResult[]>): void {
    const stop = this.publishSeconds.startTimer();
    void results.then((each) => {
      stop();
      for (const [index, { error }] of each.entries()) {
        if (!error) this.published += batches[index].drafts.length;
        else {
          this.#refuse(error.code);
          this.#counted.add(error);
        }
      }
    });
  }

  refused(error: TopicmuxError): void {
    if (!this.#counted.has(error)) this.#refuse(error.code);
  }

  timed(operation: Operation): Operation {
    const labels = { operation: operation.name };
    return {
      ...operation,
      run: async (request) => {
        const stop = this.operationSeconds.startTimer(labels);
        try {
          return await operation.run(request);
        } finally {
          stop();
        }
      },
    };
  }

  #refuse(code: ErrorCode): void {
    this.refusals[code] = (this.refusals[code] ?? 0) + 1;
  }
}
