/**
 * A consumer group's worker in one partition. What it is given must be in order, and neither deleted nor already
 * acknowledged; no message may be blamed for a time-out that it shared; and in the end it must have been given
 * everything, whatever crashed.
 */
import { covers } from '../../sdk/protocol/names.js';
import type { GroupSpec, Isolation, Verdict } from '../../storage/api/groups.js';
import type { StoredMessage } from '../../storage/api/message.js';
import type { Scene } from './client.js';
import type { ModelMessage } from './model-topic.js';
import { type Reading, textOf } from './readings.js';
import { demand } from './violation.js';

export const ACK_WAIT_MS = 2000;
export const BACKOFF_MS = 300;

interface Delivery {
  lease: number;
  slot: number;
  text: string;
}

export class GroupWorker {
  readonly spec: GroupSpec;
  readonly #scene: Scene;
  readonly #index: number;
  /** Kept across restarts, after which the store must refuse them or honour them. */
  #held: Delivery[] = [];
  /** As the partition's last answer gave them. */
  #suspectsDue: Isolation[] = [];
  readonly #acked = new Set<string>();
  /** How often each message has been nacked, or held alone. Nothing else may count an attempt against it. */
  readonly #blamable = new Map<string, number>();
  /** How many acknowledgements of each message may have taken effect: all but those that came back as expired. */
  readonly #attempted = new Map<string, number>();

  constructor(scene: Scene, index: number, tenant: number) {
    const { random } = scene;
    const identity = { tenant, id: tenant, epoch: 1, revision: 1, start: [0, 0] };
    const limits = { ackWaitMs: ACK_WAIT_MS, maxDeliveries: 3, backoffMs: [BACKOFF_MS] };
    this.spec = {
      ...identity,
      ...limits,
      topics: [random.pick(['**', 'a.**'])],
      maxInFlightPerTopic: random.pick([1, 3, 500]),
    };
    this.#scene = scene;
    this.#index = index;
  }

  /** Each reading is one topic's share, which must leave out no earlier message that is still owed. */
  async pull(limit: number) {
    const acked = new Set(this.#acked);
    const [isolation] = this.#suspectsDue.splice(0);
    const request = { limit, maxBytes: 2 ** 20, isolation };
    const { lease, messages, attempts, more, suspectsDue } = await this.#partition.pullGroup(this.spec, request);
    this.#suspectsDue = [...suspectsDue];
    demand(!isolation || messages.length <= 1, () => `A suspect came among ${messages.length} messages`);
    this.#scene.trace(`group ${this.#index} pulled ${messages.map(({ topic, offset }) => `${topic}@${offset}`)}`);
    const topics = new Map<number, StoredMessage[]>();
    for (const [slot, message] of messages.entries()) {
      const text = textOf(message);
      const blamed = attempts[slot] - 1;
      const deserved = this.#blamable.get(text) ?? 0;
      demand(blamed <= deserved, () => `${text} has ${blamed} attempts, but was nacked or alone ${deserved} times`);
      demand(!acked.has(text), () => `The group was given what it had acknowledged: ${text}`);
      this.#held.push({ lease, slot, text });
      topics.set(message.topicId, [...(topics.get(message.topicId) ?? []), message]);
    }
    const readings = [...topics.values()].map((share): Reading => {
      const given = new Set(share.map(textOf));
      const [{ topic, offset, sequence }] = share.slice(-1);
      const precedes = (message: ModelMessage) => message.topic === topic && message.offset < offset;
      const spans = (message: ModelMessage) =>
        given.has(textOf(message)) || (precedes(message) && this.isOwed(message));
      return { what: `The pull that ended at ${sequence}`, messages: share, spans };
    });
    if (messages.length === 1) {
      this.#allowBlame(textOf(messages[0]));
      const verdict = { kind: 'alone', alone: true } as const;
      await this.#partition.settleGroup(this.spec, { verdict, leases: [lease], slots: [0] });
    }
    return { readings, more: more || messages.length > 0 || isolation !== undefined || suspectsDue.length > 0 };
  }

  /** Settles each held delivery with that chance. */
  async settle(verdict: Verdict, chance: number) {
    const { random, trace, counters } = this.#scene;
    const chosen = this.#held.filter(() => random.chance(chance));
    this.#held = this.#held.filter((delivery) => !chosen.includes(delivery));
    if (chosen.length === 0) return;
    const count = (text: string, change: number) =>
      this.#attempted.set(text, (this.#attempted.get(text) ?? 0) + change);
    if (verdict.kind === 'ack') for (const { text } of chosen) count(text, 1);
    if (verdict.kind === 'nack') for (const { text } of chosen) this.#allowBlame(text);
    trace(`group ${this.#index} ${verdict.kind} ${chosen.map(({ text }) => text.split(' ')[0])}`);
    const handles = { leases: chosen.map(({ lease }) => lease), slots: chosen.map(({ slot }) => slot) };
    const { expired } = await this.#partition.settleGroup(this.spec, { verdict, ...handles });
    trace(`group ${this.#index} settled, but for [${expired}]`);
    counters.acknowledged++;
    for (const [index, { text }] of verdict.kind === 'ack' ? chosen.entries() : []) {
      if (expired.includes(index)) count(text, -1);
      else this.#acked.add(text);
    }
  }

  isOwed(message: ModelMessage) {
    const { tenant, topics } = this.spec;
    return message.tenant === tenant && covers(topics[0], message.topic) && !this.#attempted.get(textOf(message));
  }

  #allowBlame(text: string) {
    this.#blamable.set(text, (this.#blamable.get(text) ?? 0) + 1);
  }

  get #partition() {
    return this.#scene.machine.store.partitions[this.#index];
  }
}
