/** What a later version may write: the records here are made by hand and appended to a closed store's log. */
import { crc32 } from 'node:zlib';
import { expect, test } from 'vitest';
import { Flag, RecordType } from '../../../storage/log/record.js';
import { RecordBuffer } from '../../../storage/log/record-buffer.js';
import { decodeSegmentHeader } from '../../../storage/log/segment-header.js';
import { readWholeFile } from '../../../storage/platform/files.js';
import { Rig, TENANT } from '../../support/store.js';

const UNKNOWN_TYPE = 99;

function extension(tag: number) {
  return Buffer.concat([Buffer.from([tag, 6, 0, 0, 0]), Buffer.from('FUTURE')]);
}

async function storeEndingWith(type: number, flags: number, extensions: Buffer) {
  const rig = await Rig.open();
  const { topicIds } = await rig.publish('t', 'first');
  await rig.publish('doomed', 'SECRET');
  const sequence = (await rig.partition.position()) + 1;
  await rig.crash();
  const [path] = rig.segments();
  const log = readWholeFile(rig.disk, path);
  const buffer = new RecordBuffer();
  const place = { tenant: TENANT, sequence, time: rig.clock.now(), topicId: topicIds[0], offset: 1 };
  const header = { type, flags: flags | Flag.CommitStart | Flag.CommitEnd, format: 0, ...place };
  buffer.add(header, Buffer.from('t'), extensions, Buffer.from('second'));
  buffer.record.seal(decodeSegmentHeader(log, path)?.salt as number, 0);
  rig.disk.node(path).write(buffer.bytes, log.length);
  return rig;
}

test.each([
  ['extension', RecordType.Message, 0, ['first', 'second']],
  ['record', UNKNOWN_TYPE, Flag.Optional, ['first']],
])('an optional %s that is not known is ignored, and survives compaction', async (_, type, flags, texts) => {
  const rig = await storeEndingWith(type, flags, extension(100));
  await rig.open();
  await rig.delete({ kind: 'pattern', pattern: 'doomed', guardUntilMs: 0 });
  await rig.erase();
  await rig.restart({ checkpoint: 'discard' });
  expect(rig.disk.filesContaining('SECRET')).toEqual([]);
  expect(rig.disk.filesContaining('FUTURE')).toHaveLength(1);
  expect(await rig.read('t')).toEqual(texts);
});

test.each([
  ['a message with the required extension 200', RecordType.Message, extension(200)],
  ['a fact with the required extension 200', RecordType.Put, extension(200)],
  ['a record with the required extension 200', RecordType.Drop, extension(200)],
  [`a record of type ${UNKNOWN_TYPE}`, UNKNOWN_TYPE, Buffer.alloc(0)],
])('%s is refused by name, and the log is left as it was', async (name, type, extensions) => {
  const rig = await storeEndingWith(type, 0, extensions);
  const before = readWholeFile(rig.disk, rig.segments()[0]);
  await expect(rig.open()).rejects.toThrow(new RegExp(`${name}.*Upgrade topicmux`));
  expect(readWholeFile(rig.disk, rig.segments()[0])).toEqual(before);
});

test('a segment of a newer format is refused by name', async () => {
  const rig = await Rig.open();
  await rig.crash();
  const [path] = rig.segments();
  const copy = readWholeFile(rig.disk, path).subarray(0, 48);
  copy.writeUInt16LE(3, 8);
  copy.writeUInt32LE(crc32(copy.subarray(0, 44)), 44);
  rig.disk.node(path).write(Buffer.concat([copy, copy]), 0);
  await expect(rig.open()).rejects.toThrow(/partition-00\/0+1\.log in format 3.*Upgrade topicmux/);
});
