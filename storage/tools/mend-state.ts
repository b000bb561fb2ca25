/**
 * Brings a log that has lost records back into agreement with what is still known, so that it alone is the truth again.
 *
 * The old checkpoint still has the heads, facts and deletions that the lost records made. Those heads and
 * facts are logged again, and all that is dead is erased at once, since a tombstone may be among the lost.
 */

import { NO_RULES } from '../api/rules.js';
import type { Head } from '../catalog/head.js';
import type { StoreContext } from '../engine/context.js';
import { Engine } from '../engine/engine.js';
import type { Uses } from '../engine/parts.js';
import { LogEraser } from '../erasure/log-eraser.js';
import { Column } from '../index/entry.js';
import { placeOf } from '../log/layout.js';
import { HEADER_BYTES } from '../log/record.js';
import { MAX_SEGMENT_SPAN } from '../log/segment-map.js';
import { topicOfMembership } from '../state/memberships.js';
import { isScheduledFact } from '../state/schedule.js';
import { countedBytes } from '../state/topics.js';
import { addOffset, LostSequences, newHit, type TopicHit } from './hits.js';
import type { Harm } from './inspect-log.js';

export interface Mended {
  dropped: TopicHit[];
  /** How many topics now skip offsets, because the lost records may have been theirs. */
  skipping: number;
}

type Parts = Uses<'log' | 'state' | 'saved' | 'journal' | 'flow'>;

export async function mendState(context: StoreContext, partition: number, losses: Harm[]): Promise<Mended> {
  const options = { rules: NO_RULES, cacheBytes: context.settings.cacheBytes / context.partitions, mended: true };
  const engine = await Engine.open(context, { ...options, place: placeOf(context, partition) });
  const { checkpointer, committer } = engine.parts;
  try {
    const eraser = new LogEraser(engine.parts);
    // Everything is then in the checkpoint, where it can be listed.
    await checkpointer.save({ committer });
    const mender = new Mender(engine.parts, losses);
    await mender.logFactsAgain();
    await mender.correctTopics();
    await mender.dropStrayMemberships();
    await committer.flush();
    await eraser.erase(0);
    return mender.mended;
  } finally {
    await engine.close();
  }
}

class Mender {
  readonly mended: Mended = { dropped: [], skipping: 0 };
  readonly #parts: Parts;
  readonly #lost: LostSequences;
  /** By topic id, the offsets of damaged messages that the index never had. */
  readonly #salvaged = new Map<number, number[]>();
  /** The losses that may hold any topic's messages. */
  readonly #blind: Harm[] = [];

  constructor(parts: Parts, losses: Harm[]) {
    this.#parts = parts;
    this.#lost = new LostSequences(losses);
    for (const loss of losses) if (!loss.known && !loss.rolledBack && !this.#pin(loss)) this.#blind.push(loss);
  }

  async logFactsAgain(): Promise<void> {
    const { saved, state, journal } = this.#parts;
    for (const facts of saved.factPages()) {
      for (const fact of facts) {
        if (!this.#lost.hasTwinOf(fact.sequence) || !state.facts.isCurrent(fact) || state.facts.expired(fact)) continue;
        const expiresAt = fact.expiresAt || undefined;
        if (!isScheduledFact(fact.key)) journal.putFact(fact.key, JSON.parse(fact.text), { expiresAt });
        // A scheduled message has one record, and only that has its payload.
        else if (this.#lost.has(fact.sequence)) journal.deleteFact(fact.key);
      }
      await this.#parts.flow.pause();
    }
  }

  async correctTopics(): Promise<void> {
    for (const heads of this.#parts.state.catalog.savedPages()) {
      for (const head of heads) this.#correct(head);
      await this.#parts.flow.pause();
    }
  }

  /** A topic can be lost without its memberships. They hold its name, and no deletion of a topic would find them. */
  async dropStrayMemberships(): Promise<void> {
    const { saved, state, journal, flow } = this.#parts;
    for (const facts of saved.factPages()) {
      for (const { key, text } of facts) {
        const life = topicOfMembership(key, text);
        if (life && state.catalog.named(life.tenant, life.topic)?.topicId !== life.topicId) journal.deleteFact(key);
      }
      state.catalog.trim();
      await flow.pause();
    }
  }

  /** Whether the loss is one record, and is known to be no message or to be one of a certain topic. */
  #pin({ single, after, before }: Harm): boolean {
    if (typeof single !== 'object') return single === 'other';
    const { tenant, topic, topicId, offset, certain } = single;
    const head = this.#parts.state.catalog.named(tenant, topic);
    const offsets = this.#salvaged.get(topicId) ?? [];
    if (head?.topicId === topicId) {
      if (!certain && offset > head.nextOffset + offsets.length) return false;
      this.#salvaged.set(topicId, [...offsets, offset]);
      return true;
    }
    // The topic is over, or had only this message. Its name will get a new generation.
    const first = topicId > after && topicId < before;
    if (first) this.mended.dropped.push({ tenant, topic, messages: 1, first: offset, last: offset });
    return certain || first;
  }

  #correct(head: Head): void {
    const { state, journal, log } = this.#parts;
    const hit = newHit(head.tenant, head.name);
    const unindexed = new Set(this.#salvaged.get(head.topicId));
    let stale = this.#lost.hasTwinOf(head.snapshotSequence);
    let messages = 0;
    let bytes = 0;
    state.index.walk({ topic: head, column: Column.Offset, from: head.firstOffset }, (entry) => {
      unindexed.delete(entry.offset);
      if (!state.holds(head, entry)) return true;
      if (log.has(entry.sequence)) {
        messages++;
        bytes += countedBytes(head, entry);
      } else if (this.#lost.has(entry.sequence)) {
        addOffset(hit, entry.offset);
      }
      return true;
    });
    let { nextOffset } = head;
    for (const offset of unindexed) {
      if (offset >= head.firstOffset) addOffset(hit, offset);
      nextOffset = Math.max(nextOffset, offset + 1);
    }
    const skipped = head.sealed ? 0 : this.#unknownOffsets(head);
    nextOffset += skipped;
    if (skipped > 0) this.mended.skipping++;
    if (hit.messages > 0) this.mended.dropped.push(hit);
    stale ||= hit.messages > 0 || nextOffset !== head.nextOffset || messages !== head.messages || bytes !== head.bytes;
    if (stale) journal.changeTopic(head, { messages, bytes, nextOffset });
  }

  /** The most offsets that the topic can have given out after its last record that is left. */
  #unknownOffsets(head: Head): number {
    const seen = Math.max(head.lastSequence, head.snapshotSequence);
    let most = 0;
    for (const { before, length, hidesTwins, followsGaps } of this.#blind) {
      if (before <= seen + 1) continue;
      // A lost head, or a message with a floor, may have stood for messages that compaction had dropped before it.
      const standsForMore = hidesTwins || followsGaps;
      most += Math.min(before - seen - 1, standsForMore ? MAX_SEGMENT_SPAN : Math.floor(length / HEADER_BYTES));
    }
    return most;
  }
}
