/** A small store with known contents, and ways to harm its files from outside. */
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { At, HEADER_BYTES, RecordType, RecordView } from '../../storage/log/record.js';
import { SEGMENT_HEADER_BYTES } from '../../storage/log/segment-header.js';
import { filesIn, temporaryFolder } from './files.js';
import { startTestGateway } from './gateway.js';
import type { Http } from './http.js';
import { spawnCommand } from './process.js';

export const SMALL = { partitions: 1, segmentSize: '2KiB', logLevel: 'silent' } as const;
export const TOPICS = ['alpha', 'beta', 'gamma'];
export const ROUNDS = 12;
/** What each message counts for: its payload, and its content type behind a tag and a length. */
export const MESSAGE_BYTES = 90 + 5 + 'text/plain;charset=UTF-8'.length;

export const payloadOf = (topic, offset) => `<${topic}-${offset}>`.padEnd(90, '.');
export const payloadsOf = (topic, but = []) =>
  Array.from({ length: ROUNDS }, (_, offset) => offset)
    .filter((offset) => !but.includes(offset))
    .map((offset) => payloadOf(topic, offset));

let seed: Record<string, string> | undefined;

export const run = (...args: string[]) => spawnCommand(args).exited;

export async function publish(http: Http, topic: string, text: string) {
  const { status, body } = await http.post(`/v1/topics/${topic}/messages`, text);
  expect(status, JSON.stringify(body)).toBe(201);
  return body;
}

/**
 * A closed store of several segments: the three topics' messages in turn, and among them those of `doomed`, which has
 * been deleted but not erased.
 */
export async function seededStore() {
  seed ??= contentsOf(await makeStore());
  const data = temporaryFolder();
  for (const [file, bytes] of Object.entries(seed)) {
    mkdirSync(dirname(join(data, file)), { recursive: true });
    writeFileSync(join(data, file), bytes, 'base64');
  }
  return data;
}

/** The same, with an identity of its own. */
export async function makeStore() {
  const gateway = await startTestGateway(SMALL);
  for (let offset = 0; offset < ROUNDS; offset++) {
    for (const topic of TOPICS) await publish(gateway.http, topic, payloadOf(topic, offset));
    if (offset < 2) await publish(gateway.http, 'doomed', payloadOf('doomed', offset));
    if (offset === 6) expect((await gateway.http.delete('/v1/topics/doomed?guard=0s')).status).toBe(202);
  }
  await gateway.close();
  return gateway.data;
}

export function copyOf(folder: string) {
  const copy = temporaryFolder();
  cpSync(folder, copy, { recursive: true });
  return copy;
}

/** Every page of a read, until it is up to date or fails. */
export async function readAll(http: Http, path: string, cursor?: string) {
  const messages = [];
  for (;;) {
    const { body } = await http.get(
      `${path}${path.includes('?') ? '&' : '?'}${cursor ? `cursor=${cursor}` : 'from=earliest'}`,
    );
    if (body.error) return { messages, texts: messages.map(({ data }) => data), error: body.error };
    messages.push(...body.messages);
    cursor = body.cursor;
    if (body.upToDate) return { messages, texts: messages.map(({ data }) => data), cursor };
  }
}

export const readTopic = (http: Http, topic: string, cursor?: string) =>
  readAll(http, `/v1/topics/${topic}/messages?limit=1000`, cursor);

export function segmentsIn(folder: string, log = 'partition-00') {
  return filesIn(folder).filter((file) => file.startsWith(log) && file.endsWith('.log'));
}

/** The records of an undamaged log, and where each is. */
export function recordsIn(folder: string, log = 'partition-00') {
  return segmentsIn(folder, log).flatMap((file) => {
    const record = new RecordView(readFileSync(join(folder, file)));
    const records = [];
    for (record.start = SEGMENT_HEADER_BYTES; record.start < record.bytes.length; record.start = record.end) {
      const { start, length, type, name, offset } = record;
      records.push({ file, start, length, type, name, offset, text: record.bytes.toString('utf8', start, record.end) });
    }
    return records;
  });
}

export function messageIn(folder: string, topic: string, offset: number) {
  const isIt = (record) => record.type === RecordType.Message && record.name === topic && record.offset === offset;
  return recordsIn(folder).find(isIt);
}

/** A byte in each part of a record, from its start. */
export const PARTS = { ...At, Name: HEADER_BYTES + 1, Payload: HEADER_BYTES + 40 };

export function alter(folder: string, file: string, change: (bytes: Buffer) => unknown) {
  const bytes = readFileSync(join(folder, file));
  change(bytes);
  writeFileSync(join(folder, file), bytes);
}

export function flip(folder: string, file: string, position: number, bit = 0) {
  alter(folder, file, (bytes) => bytes.writeUInt8(bytes[position] ^ (1 << bit), position));
}

/** Zeroes from the first of these records through the last. They are in one file. */
export function wipe(folder: string, records) {
  const last = records.at(-1);
  alter(folder, last.file, (bytes) => bytes.fill(0, records[0].start, last.start + last.length));
}

/** Leaves the log alone as the truth. */
export function removeDerivedFiles(folder: string) {
  for (const file of filesIn(folder)) if (/\.sqlite|\.(run|map|heads)$/.test(file)) rmSync(join(folder, file));
}

export function contentsOf(folder: string) {
  return Object.fromEntries(filesIn(folder).map((file) => [file, readFileSync(join(folder, file), 'base64')]));
}
