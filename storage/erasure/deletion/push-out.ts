/**
 * Retention's fast path: a publish expires the oldest messages of its own topic, and its record carries the new floor.
 * That takes no record of its own and no entry in the due index. Whatever it leaves is `Lifetimes`' to expire.
 */
import type { TopicSettings } from '../../api/rules.js';
import { type Head, HeadFlag } from '../../catalog/head.js';
import { Column, type Entry } from '../../index/entry.js';
import type { Floor } from '../../log/extensions.js';
import type { State } from '../../state/state.js';
import { countedBytes, isOverLimit, soleEntryOf } from '../../state/topics.js';

const MAX_ENTRIES = 64;

/**
 * Marks as garbage what a message that counts for `bytes` pushes out, and what is too old. If there is any, it returns
 * the floor that the message must carry. The head must count no message that a deletion hides.
 */
export function pushOut(
  state: State,
  head: Head,
  settings: TopicSettings,
  bytes: number,
  nowMs: number,
): Floor | undefined {
  const { firstOffset, messages, createdAt, expiresAt } = head;
  const floor = { firstOffset, messages: messages + 1, bytes: head.bytes + bytes, createdAt };
  const maxAgeMs = expiresAt > 0 && expiresAt <= nowMs ? (settings.maxAgeMs ?? Infinity) : Infinity;
  const mayTakeMore = (): boolean => floor.messages > 1 && (maxAgeMs < Infinity || isOverLimit(floor, settings));
  if (!mayTakeMore()) return undefined;

  const hasGaps = messages !== head.nextOffset - firstOffset;
  let budget = MAX_ENTRIES;
  const take = (entry: Entry): boolean => {
    const expiredAtMs = entry.time + maxAgeMs;
    if (expiredAtMs <= nowMs) state.garbage.startErasureDeadline(Math.max(expiredAtMs, expiresAt));
    else if (!isOverLimit(floor, settings)) return false;
    floor.firstOffset = entry.offset + 1;
    if (!hasGaps || state.holdsEntry(head, entry)) {
      floor.messages--;
      floor.bytes -= countedBytes(head, entry);
      state.garbage.mark(entry.sequence, entry.bytes);
    }
    return --budget > 0 && mayTakeMore();
  };
  const sole = soleEntryOf(head);
  if (sole) take(sole);
  else state.index.walk({ topic: head, column: Column.Offset, from: firstOffset }, take);
  if (maxAgeMs < Infinity && budget > 0) head.flags |= HeadFlag.ExpiredByPublish;
  return floor.firstOffset > firstOffset ? floor : undefined;
}
