/**
 * The store's id and secret, kept in the control partition so that a node with an empty folder can find them.
 *
 * Invariant: the first `store:` note is the store, whoever else raced to write one. Whoever can read the topic can
 * read that note, and the secret signs tokens, so it is kept only sealed under the admin keys that are in use.
 */
import { createCipheriv, createDecipheriv, randomBytes, randomUUID, scrypt } from 'node:crypto';
import { promisify } from 'node:util';
import { quote } from '../../sdk/protocol/errors.js';
import { KEEP_FOLDERS, misconfigured } from '../api/kafka-errors.js';
import { MAX_PARTITIONS } from '../api/settings.js';
import { FORMAT_VERSION } from '../log/segment-header.js';
import { BatchReader } from './batch.js';
import { noteIn } from './mapping.js';
import { CLAIM_PREFIX, NODE_PREFIX, STORE_PREFIX } from './replay.js';
import type { PhysicalTopic } from './topic.js';

const SCAN_BYTES = 2 ** 18;
const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export interface StoreIdentity {
  id: string;
  secret: string;
}

/** A later note with the same id adds a seal, for a new admin key. */
interface StoreNote {
  format: number;
  id: string;
  partitions: number;
  seal: string;
}

export interface IdentityOptions {
  partitions: number;
  /** Any of these may open the secret. */
  adminKeys: readonly string[];
  /** The admin keys that are too long to guess. The secret is encrypted only with these. */
  sealingKeys: readonly string[];
  /** What the data folder remembers, or else what a new store is to get. */
  local: StoreIdentity;
  /** Whether `local` has been used with Kafka before. */
  known: boolean;
}

const stretch = promisify<string, string, number, Buffer>(scrypt);

function seal(key: Buffer, secret: string): string {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, key, nonce);
  return Buffer.concat([nonce, cipher.update(secret), cipher.final(), cipher.getAuthTag()]).toString('base64');
}

function unseal(key: Buffer, text: string): string | undefined {
  try {
    const bytes = Buffer.from(text, 'base64');
    const cipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES)).setAuthTag(bytes.subarray(-TAG_BYTES));
    return Buffer.concat([cipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), cipher.final()]).toString();
  } catch {
    return undefined;
  }
}

/** The notes of a store whose control partition is this one, each with its key. */
async function* storeNotes(topic: PhysicalTopic, control: number): AsyncGenerator<[string, StoreNote]> {
  const endOffset = await topic.endOffset(control);
  let isOurs = false;
  for (let offset = await topic.startOffset(control); offset < endOffset; ) {
    const { batches } = await topic.fetch(control, offset, { lane: 'identity', maxBytes: SCAN_BYTES, waitMs: 100 });
    const reader = new BatchReader(batches, offset);
    while (reader.next()) {
      const { key } = reader;
      isOurs ||= [STORE_PREFIX, NODE_PREFIX, CLAIM_PREFIX].some((prefix) => key.startsWith(prefix));
      const note = key.startsWith(STORE_PREFIX) ? noteIn<StoreNote>(reader) : undefined;
      if (note?.partitions === control && typeof note.seal === 'string') yield [key, note];
    }
    // A control partition begins with those notes, so another program's records need not be read to their end.
    if (!isOurs && reader.offset >= 0) return;
    offset = reader.nextOffset;
  }
}

export async function readStore(topic: PhysicalTopic, control: number): Promise<StoreNote | undefined> {
  for await (const [, note] of storeNotes(topic, control)) return note;
  return undefined;
}

/**
 * How many data partitions the store in the topic has, or undefined if it holds none. The control partition was the
 * topic's last when the store was created, and others may have been added since.
 */
export async function findPartitions(topic: PhysicalTopic, kafkaPartitions: number): Promise<number | undefined> {
  for (let control = Math.min(kafkaPartitions - 1, MAX_PARTITIONS); control > 0; control--) {
    if (await readStore(topic, control)) return control;
  }
  return undefined;
}

export function notThisStore(topic: string, problem: string): Error {
  const remedy = `Check --kafka and --kafka-topic. If they are right, the topic has been deleted. ${KEEP_FOLDERS}`;
  return misconfigured(`The Kafka topic ${quote(topic)} ${problem}. ${remedy}`);
}

/** Finds the store in the topic, or creates one in an empty topic. It is safe to call again after a failure. */
export async function loadIdentity(topic: PhysicalTopic, options: IdentityOptions): Promise<StoreIdentity> {
  const { partitions, adminKeys, sealingKeys, local, known } = options;
  const name = `The Kafka topic ${quote(topic.name)}`;
  const stretchAll = async (id: string): Promise<Map<string, Buffer>> =>
    new Map(await Promise.all(adminKeys.map(async (key) => [key, await stretch(key, id, 32)] as const)));
  const addSeals = async ({ id, secret }: StoreIdentity, under: readonly string[]): Promise<void> => {
    const keys = [...(await stretchAll(id))].filter(([key]) => under.includes(key));
    const notes = keys.map(
      ([, key]): StoreNote => ({ format: FORMAT_VERSION, id, partitions, seal: seal(key, secret) }),
    );
    await topic.note(
      partitions,
      notes.map((note) => [STORE_PREFIX + randomUUID(), note]),
    );
  };

  // This is asked before searching for the store's note, since every node writes that note before anything else.
  const ends = await Promise.all(Array.from({ length: partitions + 1 }, (_, index) => topic.endOffset(index)));
  let first: StoreNote | undefined;
  let secret = known ? local.secret : undefined;
  let keys = new Map<string, Buffer>();
  let unsealed = sealingKeys;
  const retired: string[] = [];
  const rivals: string[] = [];
  for await (const [noteKey, note] of storeNotes(topic, partitions)) {
    if (!first) keys = await stretchAll(note.id);
    first ??= note;
    const opener = [...keys].find(([, key]) => unseal(key, note.seal) !== undefined);
    if (opener) secret = unseal(opener[1], note.seal);
    else (note.id === first.id ? retired : rivals).push(noteKey);
    unsealed = unsealed.filter((key) => key !== opener?.[0]);
    if (unsealed.length === 0 && secret !== undefined) break;
  }

  if (known && first?.id !== local.id) {
    throw notThisStore(topic.name, 'does not hold the store that the data folder is a copy of');
  }
  if (!first) {
    if (ends.some((end) => end > 0)) {
      throw misconfigured(`${name} holds records that topicmux did not write. Give --kafka-topic a new name.`);
    }
    await addSeals(local, sealingKeys);
    return loadIdentity(topic, options);
  }
  if (first.format > FORMAT_VERSION) throw misconfigured(`${name} was written by a newer topicmux. Upgrade this node.`);
  if (secret === undefined) {
    throw misconfigured(
      `${name} belongs to a cluster with another admin key. Give every node the same TOPICMUX_ADMIN_KEY.`,
    );
  }
  if (unsealed.length > 0) {
    await addSeals({ id: first.id, secret }, unsealed);
  } else if (retired.length > 0) {
    // Delete the notes sealed with a retired admin key. The first note names the store, so those of `rivals` (nodes
    // that lost the race to create it) must not become the first: they go now, and the retired ones at a later start.
    await topic.note(
      partitions,
      (rivals.length > 0 ? rivals : retired).map((key) => [key]),
    );
  }
  return { id: first.id, secret };
}
