/**
 * Decides which records of a Kafka partition count. Every reader decides alike, from the partition alone.
 *
 * Invariant: a claim counts only if it names the claim before it, and a record only if its key has the offset of the
 * latest claim before it: the epoch. So whatever a deposed writer appends is ignored, whenever it arrives.
 */
import { bisect } from '../numbers.js';
import { BatchReader } from './batch.js';
import { noteIn, RecordAssembler, RecordKey } from './mapping.js';

export const CLAIM_PREFIX = 'claim:';
export const NODE_PREFIX = 'node:';
/** Keeps a partition's last sequence when the record that had it is dropped. It is true whoever wrote it. */
export const SEQUENCE_PREFIX = 'sequence:';

export interface NodeAddress {
  id: string;
  url: string;
}

export interface Owner extends NodeAddress {
  /** Different for each time that a node takes a partition. It lasts across the claims that renew it. */
  term: string;
}

export interface Claim {
  /** The epoch that it ends, or -1 for the first claim. */
  after: number;
  /** Null gives the partition up. */
  owner: Owner | null;
}

/** All that a reader has learnt up to an offset. It is plain data, and is saved as JSON. */
export interface Position {
  /** The next offset to read. */
  offset: number;
  epoch: number;
  owner: Owner | null;
  /** The last record that counted. */
  sequence: number;
  /** Each epoch that has records, with the first sequence seen in it. A null needs its record's epoch. */
  epochs: [epoch: number, sequence: number][];
  /** In the control partition: every node that holds a copy. */
  nodes: NodeAddress[];
}

export function startPosition(): Position {
  return { offset: 0, epoch: -1, owner: null, sequence: 0, epochs: [], nodes: [] };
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
  const reader = new BatchReader(batches, from.offset);
  const key = new RecordKey();
  const dropped: number[] = [];
  const rejected: string[] = [];
  let missed = 0;
  records.clear();
  while (reader.next()) {
    if (!key.read(reader)) {
      const { sequence } = position;
      readNote(position, reader);
      if (position.sequence > sequence) missed = position.sequence;
    } else if (!reader.hasValue) {
      // A null for a record that the cleaner took first may have an epoch that this reader never saw in use.
      if (key.epoch === epochOf(position, key.sequence)) dropped.push(key.sequence);
    } else if (key.epoch !== position.epoch || key.sequence <= position.sequence) {
      rejected.push(reader.key);
    } else {
      if (key.sequence > position.sequence + 1) missed = key.sequence - 1;
      position.epochs = withEpoch(position, key.sequence);
      position.sequence = key.sequence;
      records.add(reader, key.sequence);
    }
  }
  position.offset = reader.nextOffset;
  return { position, records: records.bytes, dropped, rejected, missed };
}

function readNote(position: Position, reader: BatchReader): void {
  const { key } = reader;
  if (key.startsWith(CLAIM_PREFIX)) {
    const claim = noteIn<Claim>(reader);
    if (claim?.after !== position.epoch) return;
    position.epoch = reader.offset;
    position.owner = claim.owner;
  } else if (key.startsWith(SEQUENCE_PREFIX)) {
    position.sequence = Math.max(position.sequence, noteIn<Position>(reader)?.sequence ?? 0);
  } else if (key.startsWith(NODE_PREFIX)) {
    const id = key.slice(NODE_PREFIX.length);
    const node = noteIn<Pick<NodeAddress, 'url'>>(reader);
    position.nodes = [...position.nodes.filter((other) => other.id !== id), ...(node ? [{ id, url: node.url }] : [])];
  }
}
