/**
 * The store's id and secret, kept in the control partition so that a node with an empty folder can find them.
 *
 * Invariant: the first `store:` note is the store, whoever else raced to write one. Whoever can read the topic can
 * read that note, and the secret signs tokens, so it is kept only sealed under admin keys.
 */
import { createCipheriv, createDecipheriv, randomBytes, randomUUID, scrypt } from 'node:crypto';
import { promisify } from 'node:util';
import { quote } from '../../sdk/protocol/errors.js';
import { BatchReader } from './batch.js';
import { misconfigured } from './errors.js';
import { encodeNotes, noteIn } from './mapping.js';
import type { PhysicalTopic } from './topic.js';

const STORE_PREFIX = 'store:';
const FORMAT = 1;
const SCAN_BYTES = 2 ** 20;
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
  adminKeys: readonly string[];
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

async function* storeNotes(topic: PhysicalTopic, control: number): AsyncGenerator<StoreNote> {
  const endOffset = await topic.endOffset(control);
  for (let offset = 0; offset < endOffset; ) {
    const { batches } = await topic.fetch(control, offset, { lane: 'erasure', maxBytes: SCAN_BYTES, waitMs: 100 });
    const reader = new BatchReader(batches, offset);
    while (reader.next()) {
      const note = reader.key.startsWith(STORE_PREFIX) && noteIn<StoreNote>(reader);
      if (note) yield note;
    }
    offset = reader.nextOffset;
  }
}

/** Finds the store in the topic, or founds one in an empty topic. It is safe to call again after a failure. */
export async function loadIdentity(topic: PhysicalTopic, options: IdentityOptions): Promise<StoreIdentity> {
  const { partitions, adminKeys, local, known } = options;
  const name = `The Kafka topic ${quote(topic.name)}`;
  const keysFor = (id: string): Promise<Buffer[]> => Promise.all(adminKeys.map((key) => stretch(key, id, 32)));
  const addSeals = async ({ id, secret }: StoreIdentity, keys: Buffer[]): Promise<void> => {
    const notes = keys.map((key): StoreNote => ({ format: FORMAT, id, partitions, seal: seal(key, secret) }));
    await topic.produce(partitions, encodeNotes(notes.map((note) => [STORE_PREFIX + randomUUID(), note])));
  };

  // Asked before the search: any node writes the store's note before anything else.
  const ends = await Promise.all(Array.from({ length: partitions + 1 }, (_, index) => topic.endOffset(index)));
  let first: StoreNote | undefined;
  let secret = known ? local.secret : undefined;
  let unsealed: Buffer[] = [];
  for await (const note of storeNotes(topic, partitions)) {
    if (!first) unsealed = await keysFor(note.id);
    first ??= note;
    unsealed = unsealed.filter((key) => {
      const opened = unseal(key, note.seal);
      secret = opened ?? secret;
      return opened === undefined;
    });
    if (unsealed.length === 0) break;
  }

  if (known && first?.id !== local.id) {
    throw misconfigured(
      `${name} does not hold the store that the data folder is a copy of. Check --kafka and --kafka-topic, or use an empty folder.`,
    );
  }
  if (!first) {
    if (ends.some((end) => end > 0)) {
      throw misconfigured(`${name} holds records that topicmux did not write. Give --kafka-topic a new name.`);
    }
    await addSeals(local, await keysFor(local.id));
    return loadIdentity(topic, options);
  }
  if (first.format !== FORMAT) throw misconfigured(`${name} was written by a newer topicmux. Upgrade this node.`);
  if (first.partitions !== partitions) {
    throw misconfigured(
      `${name} was made with ${first.partitions + 1} partitions and now has ${partitions + 1}. Their number cannot change.`,
    );
  }
  if (secret === undefined) {
    throw misconfigured(
      `${name} belongs to a cluster with another admin key. Give every node the same TOPICMUX_ADMIN_KEY.`,
    );
  }
  if (unsealed.length > 0) await addSeals({ id: first.id, secret }, unsealed);
  return { id: first.id, secret };
}
