/**
 * The ids that were published within the dedupe window, as keyed hashes, each with its first offset. They are facts,
 * so they spill to disk: none is forgotten early, and memory does not grow with them.
 */

import type { MessageFields } from '../api/message.js';
import type { RecordView } from '../log/record.js';
import { factKey } from './fact-keys.js';
import type { Facts } from './facts.js';

export type KeyedHash = (tenant: number, text: string | Buffer) => string;

export class MessageIds {
  readonly #facts: Facts;
  readonly #hash: KeyedHash;
  readonly #windowMs: () => number;
  /** A publish looks an id up and then records it, so the last key is kept. */
  #lastText = '';
  #lastKey = '';

  constructor(facts: Facts, hash: KeyedHash, windowMs: () => number) {
    this.#facts = facts;
    this.#hash = hash;
    this.#windowMs = windowMs;
  }

  keyOf(topicId: number, fields: MessageFields): string {
    const text = JSON.stringify([topicId, fields.publisher, fields.id]);
    if (text !== this.#lastText) {
      this.#lastKey = factKey('id', 0, this.#hash(0, text));
      this.#lastText = text;
    }
    return this.#lastKey;
  }

  firstOffset(topicId: number, fields: MessageFields): number | undefined {
    return this.#facts.get<number>(this.keyOf(topicId, fields));
  }

  add(record: RecordView, fields: MessageFields): void {
    const expiresAt = record.time + this.#windowMs();
    if (this.#facts.expired({ expiresAt })) return;
    const key = this.keyOf(record.topicId, fields);
    this.#facts.derive(key, record.offset, expiresAt);
  }
}
