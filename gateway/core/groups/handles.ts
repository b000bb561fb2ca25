/**
 * Delivery handles. Each is one AES block under a key of the group's own: the partition, the lease and the slot in
 * it, then seven bytes of zeros. Anything forged, mangled or from another group or tenant fails to give those zeros.
 *
 * A slot holds one attempt at one message, and a lease is never used again, not even after a seek or a restart.
 */
import { createCipheriv, createDecipheriv } from 'node:crypto';

export interface HandleTarget {
  partition: number;
  lease: number;
  slot: number;
}

const BLOCK_BYTES = 16;
const CHARACTERS = 2 * BLOCK_BYTES;
const NOT_HEX = /[^0-9a-fA-F]/;
const NOT_A_HANDLE = '0'.repeat(CHARACTERS);
const LEASE_AT = 1;
const SLOT_AT = 7;
const ZEROS_AT = 9;

export class Handles {
  readonly #key: Buffer;

  constructor(secret: Buffer) {
    this.#key = secret.subarray(0, 16);
  }

  /** The handles of a lease's first `count` slots. */
  encrypt(partition: number, lease: number, count: number): string[] {
    const blocks = Buffer.alloc(count * BLOCK_BYTES);
    for (let slot = 0, at = 0; slot < count; slot++, at += BLOCK_BYTES) {
      blocks[at] = partition;
      blocks.writeUIntBE(lease, at + LEASE_AT, 6);
      blocks.writeUInt16BE(slot, at + SLOT_AT);
    }
    const text = createCipheriv('aes-128-ecb', this.#key, null).setAutoPadding(false).update(blocks).toString('hex');
    return Array.from({ length: count }, (_, slot) => text.slice(slot * CHARACTERS, (slot + 1) * CHARACTERS));
  }

  /** Undefined for each that `encrypt` did not make. */
  decrypt(handles: readonly string[]): (HandleTarget | undefined)[] {
    let text = handles.map((handle) => (handle.length === CHARACTERS ? handle : NOT_A_HANDLE)).join('');
    if (NOT_HEX.test(text)) text = text.replace(/.{32}/gs, (handle) => (NOT_HEX.test(handle) ? NOT_A_HANDLE : handle));
    const blocks = createDecipheriv('aes-128-ecb', this.#key, null).setAutoPadding(false).update(text, 'hex');
    return handles.map((_, index) => {
      const at = index * BLOCK_BYTES;
      if (blocks.readUInt32BE(at + ZEROS_AT) !== 0 || blocks.readUIntBE(at + ZEROS_AT + 4, 3) !== 0) return undefined;
      const lease = blocks.readUIntBE(at + LEASE_AT, 6);
      return { partition: blocks[at], lease, slot: blocks.readUInt16BE(at + SLOT_AT) };
    });
  }
}
