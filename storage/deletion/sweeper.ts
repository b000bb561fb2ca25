/**
 * Gives everything that a wide tombstone covers a tombstone of its own, in slices, and then retires the wide one.
 * Each step can be repeated, so after a crash a sweep simply starts again.
 */
import { covers, literalPrefix } from '../../sdk/protocol/names.js';
import type { Head } from '../catalog/head.js';
import type { Engine } from '../engine/engine.js';
import type { StoredMessage } from '../message.js';
import type { ManyReader } from '../read/many-reader.js';
import type { IntentParts } from './intents.js';
import type { Tombstone } from './tombstones.js';

export interface SweeperParts extends Omit<IntentParts, 'removed' | 'groups'> {
  many: ManyReader;
}

const TOPICS_PER_SLICE = 32;
const MESSAGE_SLICE = { limit: 512, maxBytes: 2 ** 20 };

export async function sweepTombstones(parts: SweeperParts): Promise<void> {
  const { engine, tombstones } = parts;
  let failure: { error: unknown } | undefined;
  for (const tenant of tombstones.tenants) {
    const batch = [...tombstones.of(tenant)];
    try {
      for (const tombstone of batch) await sweepTopics(parts, tombstone);
      await sweepMessages(parts, tenant, batch);
      // Due times are not in the log, so a review may be forgotten only once a checkpoint has them.
      if (batch.some(({ target }) => target.kind === 'review')) await engine.checkpoint();
      await engine.pause();
      tombstones.finish(tenant, batch);
    } catch (error) {
      // One tenant's damaged data must not hold up the others' deletions.
      engine.signal.throwIfAborted();
      failure ??= { error };
    }
  }
  if (failure) throw failure.error;
}

async function sweepTopics(parts: SweeperParts, tombstone: Tombstone): Promise<void> {
  const { engine, guards, lifetimes, tombstones } = parts;
  const { id, tenant, target } = tombstone;
  if (target.kind === 'tenant') {
    await eachTopic(engine, tenant, '', (head) => engine.journal.dropTopic(head, id));
    await guards.clear(tenant);
  } else if (target.kind === 'pattern') {
    await eachTopic(engine, tenant, literalPrefix(target.pattern), (head) => {
      const covering = tombstones.coveringTopic(head);
      if (covering) engine.journal.dropTopic(head, covering.id);
    });
  } else if (target.kind === 'review') {
    await eachTopic(engine, tenant, literalPrefix(target.pattern), (head) => {
      if (covers(target.pattern, head.name) && !tombstones.coveringTopic(head)) lifetimes.review(head);
    });
  } else if (target.kind === 'oldest') {
    for (let done = false; !done; await engine.pause()) {
      const head = engine.state.catalog.named(tenant, target.topic);
      done = head?.topicId !== target.topicId || lifetimes.raiseFloor(head, target.end, id);
    }
  }
}

async function eachTopic(engine: Engine, tenant: number, prefix: string, visit: (head: Head) => void): Promise<void> {
  let after: string | undefined;
  do {
    if (engine.state.catalog.listsSlowly) await engine.checkpoint();
    await engine.pause();
    const { heads, next } = engine.state.catalog.list(tenant, { prefix, after, limit: TOPICS_PER_SLICE });
    engine.committer.unhurried(() => heads.forEach(visit));
    // The segments that these mark spare most later topics a grave.
    engine.state.graves.walkSlice(engine.state.sequence);
    after = next;
  } while (after !== undefined);
}

/** One read serves all the tombstones: of the topics that they name, and of those that hold dead letters. */
async function sweepMessages(parts: SweeperParts, tenant: number, batch: Tombstone[]): Promise<void> {
  const { engine, many } = parts;
  const deletions = batch.filter(({ target }) => target.kind !== 'review');
  const named = deletions.flatMap(({ target }) => ('topics' in target ? target.topics : []));
  const topics = [...new Set([...named, ...engine.state.topics.deadLetterTopics(tenant)])];
  if (deletions.length === 0 || topics.length === 0) return;
  const { through } = deletions[deletions.length - 1];
  await engine.committer.flush();
  for (let after = 0; after < through; ) {
    const slice = await many.read({ tenant, topics, after, ...MESSAGE_SLICE }, { covered: true });
    await engine.pause();
    removeCovered(parts, slice.messages);
    after = slice.position;
  }
}

function removeCovered({ engine, tombstones }: SweeperParts, messages: StoredMessage[]): void {
  const { state, journal } = engine;
  const groups = new Map<string, { intentId: number; messages: StoredMessage[] }>();
  for (const message of messages) {
    const intentId = tombstones.coveringMessage(message)?.id;
    if (intentId === undefined) continue;
    const key = `${message.topicId} ${intentId}`;
    const group = groups.get(key) ?? { intentId, messages: [] };
    groups.set(key, group);
    group.messages.push(message);
  }
  for (const { intentId, messages: covered } of groups.values()) {
    const head = state.catalog.named(covered[0].tenant, covered[0].topic);
    if (head?.topicId !== covered[0].topicId) continue;
    const entries = covered.map(({ offset, sequence, recordBytes }) => ({ offset, sequence, bytes: recordBytes }));
    const held = entries.filter((entry) => state.holdsEntry(head, entry));
    journal.removeMessages(head, held, intentId);
  }
}
