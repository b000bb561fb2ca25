/**
 * Decides which records of a Kafka partition count. Every reader decides alike, from the partition alone.
 *
 * Invariant: a claim counts only if it names the claim before it, and a record only if its key has the offset of the
 * latest claim before it: the epoch. So whatever a deposed writer appends is ignored, whenever it arrives. A commit
 * that takes several batches counts only once the note that closes it is there, before any other claim.
 */
import type { Claim, CopyPosition, Loss, Owner, RegisteredNode } from '../api/replication.js';
import { MAX_PARTITIONS } from '../api/settings.js';
import { bisect } from '../platform/numbers.js';
import { BatchReader } from './batch.js';
import { isBookkeepingNull, noteIn, RecordAssembler, RecordKey } from './mapping.js';

export const CLAIM_PREFIX = 'claim:';
export const NODE_PREFIX = 'node:';
export const LOSS_PREFIX = 'lost:';
/** This note in the control partition only tells where to send requests. An owner that finds it wrong writes it anew. */
export const OWNER_PREFIX = 'owner:';
/** This note keeps a partition's last sequence when that record is dropped. It counts even from a deposed writer. */
export const SEQUENCE_PREFIX = 'sequence:';

export const STORE_PREFIX = 'store:';
/** These two surround a commit that takes several batches. Each has a key of its own, so the cleaner leaves both. */
export const BEGIN_PREFIX = 'begin:';
export const END_PREFIX = 'end:';
/** The note that sets `owedSinceMs`, which says since when Kafka may have held values that must be erased. */
export const DEADLINE_NOTE_KEY = 'owed';

/** It counts only in the epoch that it names. */
export interface EpochNote {
  epoch: number;
  sinceMs?: number | null;
}

/** All that a reader has learnt up to an offset. Without `unfinished` it is plain data, and is saved as JSON. */
export interface Position extends CopyPosition {
  /** The last record that counted. */
  sequence: number;
  /** Each epoch that has records, with the first sequence seen in it. A null needs its record's epoch. */
  epochs: [epoch: number, sequence: number][];
  /** When the oldest value died that Kafka may still hold, 0 if unknown, or null if it was seen to hold none. */
  owedSinceMs: number | null;
  /** A commit whose end has not been read: the offset of its first note, and what was fetched since. */
  unfinished?: { offset: number; fetches: Buffer[] };
}

export function startPosition(): Position {
  return { offset: 0, epoch: -1, owner: null, sequence: 0, epochs: [], nodes: [], owedSinceMs: null };
}

export interface Replayed {
  position: Position;
  /** The records that count, end to end. */
  records: Buffer;
  /** Sequences that are dead for good, in the order of their nulls. */
  dropped: number[];
  /** The keys of what deposed writers appended. */
  rejected: string[];
  /** The highest sequence that the cleaner removed before it could be read, or 0. */
  missed: number;
  /** The first record that counted in each epoch. */
  firsts: Position['epochs'];
}

/** The epoch in the key of a record that counted. */
export function epochOf({ epochs }: Position, sequence: number): number | undefined {
  return epochs[bisect(epochs.length, (index) => epochs[index][1] > sequence) - 1]?.[0];
}

/** The same array if the current epoch is in it. After a restart it may hold epochs that are still to be read. */
function withEpoch({ epoch, epochs }: Position, sequence: number): Position['epochs'] {
  return epochs.length > 0 && epochs[epochs.length - 1][0] >= epoch ? epochs : [...epochs, [epoch, sequence]];
}

/** The position after `count` records of the current epoch, the first of which has `sequence`. */
export function advance(position: Position, sequence: number, count: number): Position {
  const { offset } = position;
  return {
    ...position,
    offset: offset + count,
    sequence: sequence + count - 1,
    epochs: withEpoch(position, sequence),
  };
}

/** The records lie in the assembler, until it is next used. */
export function replay(from: Position, batches: Buffer, records = new RecordAssembler()): Replayed {
  const position = { ...from };
  const key = new RecordKey();
  const nulls: number[] = [];
  const rejected: string[] = [];
  const firsts: Position['epochs'] = [];
  let missed = 0;
  const isNext = (): boolean => key.epoch === position.epoch && key.sequence > position.sequence;
  const take = (reader: BatchReader): void => {
    if (key.sequence > position.sequence + 1) missed = key.sequence - 1;
    if (firsts.length === 0 || firsts[firsts.length - 1][0] !== key.epoch) firsts.push([key.epoch, key.sequence]);
    position.epochs = withEpoch(position, key.sequence);
    position.sequence = key.sequence;
    records.add(reader, key.sequence);
  };
  const finishCommit = ({ offset, fetches }: NonNullable<Position['unfinished']>, endOffset: number): void => {
    for (const part of fetches.map((fetched) => new BatchReader(fetched, offset))) {
      while (part.next() && part.offset < endOffset) if (part.hasValue && key.read(part) && isNext()) take(part);
    }
    position.unfinished = undefined;
  };

  records.clear();
  if (from.unfinished && batches.length > 0) {
    position.unfinished = { ...from.unfinished, fetches: [...from.unfinished.fetches, batches] };
  }
  const reader = new BatchReader(batches, from.offset);
  while (reader.next()) {
    if (!key.read(reader)) {
      const { sequence, unfinished } = position;
      if (isOfEpoch(position, reader, BEGIN_PREFIX))
        position.unfinished = { offset: reader.offset, fetches: [batches] };
      else if (unfinished && isOfEpoch(position, reader, END_PREFIX)) finishCommit(unfinished, reader.offset);
      else {
        readNote(position, reader);
        if (position.sequence > sequence) missed = position.sequence;
      }
    } else if (!reader.hasValue) {
      nulls.push(key.epoch, key.sequence);
      if (!isBookkeepingNull(reader)) position.owedSinceMs ??= 0;
    } else if (!isNext()) {
      rejected.push(reader.key);
      position.owedSinceMs ??= 0;
    } else if (!position.unfinished) {
      take(reader);
    }
  }
  position.offset = reader.nextOffset;
  // A null may be for a rejected record, whose sequence a later epoch has used by the end of this fetch.
  const dropped = nulls.filter((sequence, at) => at % 2 === 1 && nulls[at - 1] === epochOf(position, sequence));
  return { position, records: records.bytes, dropped, rejected, missed, firsts };
}

function isOfEpoch({ epoch }: Position, reader: BatchReader, prefix: string): boolean {
  return reader.key.startsWith(prefix) && noteIn<EpochNote>(reader)?.epoch === epoch;
}

/** Another program may have written anything, so a note counts only if it has the right shape. */
function readNote(position: Position, reader: BatchReader): void {
  const { key } = reader;
  if (key.startsWith(CLAIM_PREFIX)) {
    const claim = noteIn<Claim>(reader);
    if (claim?.after !== position.epoch) return;
    position.epoch = reader.offset;
    position.owner = claim.owner;
    // The records of an unfinished commit will never count.
    if (position.unfinished) position.owedSinceMs ??= 0;
    position.unfinished = undefined;
  } else if (key.startsWith(SEQUENCE_PREFIX)) {
    const sequence = noteIn<Position>(reader)?.sequence;
    if (typeof sequence === 'number' && sequence > position.sequence) position.sequence = sequence;
  } else if (key.startsWith(NODE_PREFIX)) {
    const id = key.slice(NODE_PREFIX.length);
    const node = noteIn<RegisteredNode>(reader);
    const others = position.nodes.filter((other) => other.id !== id);
    position.nodes = typeof node?.url === 'string' ? [...others, { ...node, id }] : others;
  } else if (key.startsWith(LOSS_PREFIX)) {
    const seenBy = key.slice(LOSS_PREFIX.length);
    const { partition, nodes } = noteIn<Loss>(reader) ?? {};
    if (typeof partition !== 'number' || !Array.isArray(nodes)) return;
    const others = position.losses?.filter((other) => other.seenBy !== seenBy) ?? [];
    position.losses = [...others, { seenBy, partition, nodes }];
  } else if (key.startsWith(OWNER_PREFIX)) {
    const index = Number.parseInt(key.slice(OWNER_PREFIX.length), 10);
    const owner = noteIn<Owner>(reader);
    const isWhole = [owner?.id, owner?.url, owner?.term].every((field) => typeof field === 'string');
    if (owner && isWhole && index >= 0 && index < MAX_PARTITIONS)
      position.owners = { ...position.owners, [index]: owner };
  } else if (key === DEADLINE_NOTE_KEY) {
    const note = noteIn<EpochNote>(reader);
    if (note?.epoch === position.epoch) position.owedSinceMs = note.sinceMs ?? null;
  } else if (key.startsWith(STORE_PREFIX) && !reader.hasValue) {
    position.owedSinceMs ??= 0;
  }
}
