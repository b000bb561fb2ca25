/**
 * Kafka's record batch (magic 2), as both a cluster's brokers and Kafka's clients exchange it. Batches are written and
 * read in place, because a library's codec makes several objects and a BigInt for every record.
 */
import { createRequire } from 'node:module';

/** Where each field of a batch starts. All are big-endian. */
export const At = {
  BaseOffset: 0,
  Length: 8,
  LeaderEpoch: 12,
  Magic: 16,
  Checksum: 17,
  Attributes: 21,
  LastOffsetDelta: 23,
  FirstTime: 27,
  MaxTime: 35,
  ProducerId: 43,
  ProducerEpoch: 51,
  Sequence: 53,
  Count: 57,
  Records: 61,
} as const;

export const MAGIC = 2;
/** The bits of a batch's attributes. A control batch holds a transaction's marker, which no application sees. */
export const Attribute = { Compression: 7, BrokerTime: 8, Transactional: 16, Control: 32 } as const;

const TWO_32 = 2 ** 32;

/** It is native code, so only a gateway that has to do with Kafka loads it. */
let library: typeof import('@node-rs/crc32') | undefined;

export function checksumOf(batch: Buffer): number {
  library ??= createRequire(import.meta.url)('@node-rs/crc32') as typeof import('@node-rs/crc32');
  return library.crc32c(batch.subarray(At.Attributes));
}

/** Exact up to 2^53. */
export function getInt64(batch: Buffer, at: number): number {
  return batch.readInt32BE(at) * TWO_32 + batch.readUInt32BE(at + 4);
}

export function setInt64(batch: Buffer, at: number, value: number): void {
  batch.writeInt32BE(Math.floor(value / TWO_32), at);
  batch.writeInt32BE(value | 0, at + 4);
}

/** Gives a batch its first offset. The checksum does not cover that. */
export function placeBatch(batch: Buffer, offset: number): Buffer {
  setInt64(batch, At.BaseOffset, offset);
  return batch;
}
