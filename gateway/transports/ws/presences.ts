/**
 * One socket's presences, and the signals that it sends.
 *
 * Invariant: what a socket asks about one topic takes effect in the order of its frames, though each must first wait
 * for a check of its rights.
 */
import type { Reader } from '../../../sdk/protocol/bytes.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { ServerFrame, startFrame } from '../../../sdk/protocol/frames.js';
import { MAX_SIGNAL_BYTES, signalTooLarge } from '../../../sdk/protocol/presence.js';
import type { Presence } from '../../core/presence/presence.js';
import { checkRoomName } from '../../core/presence/service.js';
import { InOrder } from '../../scheduling/in-order.js';
import { readDrafts } from './batches.js';
import type { Peer } from './peer.js';

/** Room for a signal's topic and fields beside its payload. A larger frame is refused before it waits for anything. */
const MAX_FRAME_BYTES = MAX_SIGNAL_BYTES + 8192;

export class SocketPresences {
  readonly #peer: Peer;
  readonly #order = new InOrder();
  /** By the id of the Enter. The presence is missing until it has been let in. */
  readonly #active = new Map<number, { presence?: Presence }>();
  readonly #byTopic = new Map<string, Set<Presence>>();
  /** Cancelled ones count until they have ended, so entering and cancelling cannot pile up work. */
  #open = 0;

  constructor(peer: Peer) {
    this.#peer = peer;
  }

  has(id: number): boolean {
    return this.#active.has(id);
  }

  /** Reads a Signal frame, and returns the work that sends it. */
  signal(reader: Reader, frame: Buffer): () => Promise<object> {
    const { core } = this.#peer;
    checkSize(reader);
    const [draft] = readDrafts(reader, frame, 1, core.config.limits);
    return () => this.#inOrder(draft.topic, () => core.signals.send(this.#peer.caller, draft));
  }

  /** Reads an Update frame, and returns the work that applies it. */
  update(reader: Reader): () => Promise<object> {
    const { topic, data } = readTopicAndData(reader);
    return () =>
      this.#inOrder(topic, async () => {
        const admitted = await this.#peer.core.presence.admitData(this.#peer.caller, topic, data);
        const presences = this.#byTopic.get(topic);
        if (!presences) throw new TopicmuxError('not_found', `This connection is not present in ${quote(topic)}.`);
        for (const presence of presences) presence.show(admitted);
      });
  }

  /** Throws if the request is refused at once. A later failure is sent to the client as a frame. */
  enter(id: number, reader: Reader): void {
    const { topic, data } = readTopicAndData(reader);
    const { core, outlet, closing } = this.#peer;
    const limit = core.config.limits.subscriptions;
    if (this.#open >= limit) {
      throw new TopicmuxError('quota_exceeded', `A connection is present in at most ${limit} topics. Leave some.`);
    }
    const call: { presence?: Presence } = {};
    const isActive = (): boolean => this.#active.get(id) === call;
    const finish = (thrown: unknown): void => {
      this.#open--;
      if (!isActive()) return;
      this.cancel(id);
      const error = this.#peer.explain(thrown, 'presence.enter');
      if (error && !closing.aborted) outlet.sendJson(ServerFrame.Failure, id, error);
    };
    const enter = async (): Promise<Presence | undefined> => {
      if (!isActive()) return undefined;
      const { caller } = this.#peer;
      const presence = await core.presence.enter(caller, topic, data);
      if (!isActive()) return void presence.end();
      if (this.#peer.caller !== caller) void presence.renew(this.#peer.caller);
      call.presence = presence;
      this.#byTopic.set(topic, (this.#byTopic.get(topic) ?? new Set()).add(presence));
      return presence;
    };
    this.#open++;
    this.#active.set(id, call);
    this.#order
      .run(topic, enter)
      .then((presence) => presence && this.#pump(id, presence))
      .then(finish, finish);
  }

  /** The subject leaves at once. */
  cancel(id: number): void {
    const presence = this.#active.get(id)?.presence;
    this.#active.delete(id);
    if (!presence) return;
    presence.end();
    const siblings = this.#byTopic.get(presence.topic);
    if (siblings?.delete(presence) && siblings.size === 0) this.#byTopic.delete(presence.topic);
  }

  renewed(): void {
    for (const { presence } of this.#active.values()) void presence?.renew(this.#peer.caller);
  }

  close(): void {
    for (const { presence } of this.#active.values()) presence?.linger();
    this.#active.clear();
    this.#byTopic.clear();
  }

  /** A Reply has an empty body. */
  async #inOrder(topic: string, work: () => Promise<unknown>): Promise<object> {
    await this.#order.run(topic, work);
    return {};
  }

  /** Resolves with what ended the presence. */
  async #pump(id: number, presence: Presence): Promise<unknown> {
    const { outlet } = this.#peer;
    const backlog = (): Promise<void> | undefined => (outlet.congested ? outlet.room() : undefined);
    for (let json = await presence.next(backlog); json; json = await presence.next(backlog)) {
      outlet.send(Buffer.concat([startFrame(ServerFrame.Presence, id).view(), Buffer.from(json)]));
    }
    return presence.ended;
  }
}

function checkSize(reader: Reader): void {
  if (reader.buffer.length > MAX_FRAME_BYTES) throw signalTooLarge();
}

function readTopicAndData(reader: Reader): { topic: string; data: Buffer } {
  checkSize(reader);
  const topic = checkRoomName(reader.text());
  const data = Buffer.from(reader.bytes());
  reader.end();
  return { topic, data };
}
