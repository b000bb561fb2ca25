/** The index has one row for each message. Along a topic, its offset, sequence and time all rise together. */
import type { StoredMessage } from '../api/message.js';
import type { Rows, TableShape } from '../platform/table.js';

export const Column = { TopicId: 0, Offset: 1, Sequence: 2, Time: 3, Bytes: 4 } as const;
export type SeekColumn = typeof Column.Offset | typeof Column.Sequence | typeof Column.Time;

export const COLUMNS = 5;
export const RUN_SHAPE: TableShape = { cells: Float64Array, columns: COLUMNS };

export interface Entry {
  offset: number;
  sequence: number;
  time: number;
  /** The length of the record. */
  bytes: number;
  /** How much of its extensions counts toward no limit. */
  uncountedBytes: number;
}

/** Enough of a head to find its entries. */
export interface IndexedTopic {
  readonly topicId: number;
  readonly lastSequence: number;
}

/** Forwards, the entries whose `column` is at least `from`; backwards, those where it is less, newest first. */
export interface Walk {
  topic: IndexedTopic;
  column: SeekColumn;
  from: number;
  backwards?: boolean;
}

/** Returns whether to go on. */
export type Visitor = (entry: Entry) => boolean;

/** A row's `Bytes` holds both of an entry's sizes. */
export function packBytes(bytes: number, uncountedBytes: number): number {
  return 256 * bytes + uncountedBytes;
}

export function entryAt(rows: Rows, row: number): Entry {
  const packed = rows.get(row, Column.Bytes);
  return {
    offset: rows.get(row, Column.Offset),
    sequence: rows.get(row, Column.Sequence),
    time: rows.get(row, Column.Time),
    bytes: Math.floor(packed / 256),
    uncountedBytes: packed & 255,
  };
}

export function entryOf({ offset, sequence, timestamp, recordBytes, uncountedBytes = 0 }: StoredMessage): Entry {
  return { offset, sequence, time: timestamp, bytes: recordBytes, uncountedBytes };
}
