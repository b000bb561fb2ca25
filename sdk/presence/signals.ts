/**
 * Sends signals, and routes frames to presences. A signal is worth nothing later, so it is never kept for another
 * connection, or sent twice.
 */
import type { Channel, Connection } from '../connection/connection.js';
import { errorFrom } from '../connection/link.js';
import { checkOptionNames } from '../connection/options.js';
import { type Deferred, deferred } from '../connection/waiting.js';
import type { Reader, Writer } from '../protocol/bytes.js';
import type { TopicmuxError } from '../protocol/errors.js';
import { ClientFrame, ServerFrame, startFrame } from '../protocol/frames.js';
import { normalizeTopic } from '../protocol/names.js';
import { type PresencePage, signalTooLarge } from '../protocol/presence.js';
import { type MessageOptions, payloadOf, writeDraft } from '../publish/draft.js';

export type SignalOptions = Pick<MessageOptions, 'contentType' | 'publisher'>;

/** What a presence is told of its frames and its connection. */
export interface PresenceCall {
  enter(): void;
  received(page: PresencePage): void;
  failed(error: TopicmuxError): void;
  suspend(): void;
  end(error: TopicmuxError): void;
}

export class Signals implements Channel {
  readonly presences = new Map<number, PresenceCall>();
  readonly #unanswered = new Map<number, Deferred<boolean>>();

  constructor(readonly connection: Connection) {
    connection.channels.push(this);
  }

  signal(topic: string, data: unknown, options: SignalOptions): Promise<boolean> {
    checkOptionNames(options, ['contentType', 'publisher']);
    const payload = payloadOf(data, options, this.connection.limits);
    return this.call(ClientFrame.Signal, (writer) => writeDraft(writer, normalizeTopic(topic), payload, options));
  }

  /** Resolves false if there is no connection, or it is lost before the answer. */
  async call(type: number, write: (writer: Writer) => void): Promise<boolean> {
    const id = this.connection.nextId();
    if (!this.send(type, id, write)) return false;
    const answer = deferred<boolean>();
    this.#unanswered.set(id, answer);
    return answer.promise.finally(() => this.#unanswered.delete(id));
  }

  /** Returns whether there was a connection to send it on. */
  send(type: number, id: number, write?: (writer: Writer) => void): boolean {
    const { failure, link, limits } = this.connection;
    if (failure) throw failure;
    const writer = startFrame(type, id);
    write?.(writer);
    // The gateway would close the socket on this one. It refuses the others that are too large.
    if (writer.length > limits.frameBytes) throw signalTooLarge();
    link?.send(writer.view());
    return link !== undefined;
  }

  opened(): void {
    for (const presence of this.presences.values()) presence.enter();
  }

  frame(type: number, id: number, reader: Reader): void {
    const answer = this.#unanswered.get(id);
    const presence = this.presences.get(id);
    if (type === ServerFrame.Reply) answer?.resolve(true);
    else if (type === ServerFrame.Presence) presence?.received(reader.json() as PresencePage);
    else if (type === ServerFrame.Failure && (answer || presence)) {
      const error = errorFrom(reader.json());
      answer?.reject(error);
      presence?.failed(error);
    }
  }

  lost(): void {
    for (const answer of this.#unanswered.values()) answer.resolve(false);
    for (const presence of this.presences.values()) presence.suspend();
  }

  closed(error: TopicmuxError): void {
    for (const presence of this.presences.values()) presence.end(error);
  }
}
