/** Makes identifiers opaque, so that they tell a tenant nothing of its neighbours or of what it was not granted. */
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';

/** One change to the control partition. Numbers are shared by all tenants, so none is ever shown. */
export interface EventRef {
  tenant: number;
  number: number;
  at: number;
}

const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export class IdCipher {
  readonly #eventKey: Buffer;
  readonly #textKey: Buffer;

  constructor(deriveSecret: (purpose: string) => Buffer) {
    this.#eventKey = deriveSecret('event ids').subarray(0, 16);
    this.#textKey = deriveSecret('listing positions').subarray(0, 16);
  }

  /** One AES block, so an event always has the same id. The time tells apart a number reused after a restore. */
  eventId({ tenant, number, at }: EventRef): string {
    const block = Buffer.alloc(16);
    block.writeUInt32BE(tenant, 0);
    block.writeUIntBE(number, 4, 6);
    block.writeUIntBE(Math.floor(at), 10, 6);
    return createCipheriv('aes-128-ecb', this.#eventKey, null).setAutoPadding(false).update(block).toString('hex');
  }

  /** An id that was made up gives random numbers, which name no event. */
  eventOf(id: string): EventRef | undefined {
    if (!/^[0-9a-f]{32}$/i.test(id)) return undefined;
    const block = createDecipheriv('aes-128-ecb', this.#eventKey, null).setAutoPadding(false).update(id, 'hex');
    return { tenant: block.readUInt32BE(0), number: block.readUIntBE(4, 6), at: block.readUIntBE(10, 6) };
  }

  encrypt(tenant: number, text: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-128-gcm', this.#textKey, nonce).setAAD(Buffer.from(String(tenant)));
    return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString('base64url');
  }

  /** Undefined unless `encrypt` made it for this tenant. */
  decrypt(tenant: number, encrypted: string): string | undefined {
    const bytes = Buffer.from(encrypted, 'base64url');
    if (bytes.length < NONCE_BYTES + TAG_BYTES) return undefined;
    const decipher = createDecipheriv('aes-128-gcm', this.#textKey, bytes.subarray(0, NONCE_BYTES))
      .setAAD(Buffer.from(String(tenant)))
      .setAuthTag(bytes.subarray(-TAG_BYTES));
    try {
      return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
    } catch {
      return undefined;
    }
  }
}
