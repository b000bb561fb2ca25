/**
 * Keys as text: `tmk_<tenant>_<id>_<secret>`. The first parts say where its hash is kept. The secret has 256 random
 * bits, so a fast hash is enough.
 */
import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';

export function randomSecret(): string {
  return randomBytes(32).toString('hex');
}

export function makeKey(tenant: string): { id: string; key: string } {
  const id = randomBytes(8).toString('hex');
  return { id, key: `tmk_${tenant}_${id}_${randomSecret()}` };
}

export interface KeyAddress {
  tenant: string;
  id: string;
}

export function parseKey(key: string): KeyAddress | undefined {
  const [, tenant, id] = /^tmk_([a-z0-9][a-z0-9-]{0,62})_([0-9a-f]{16})_[0-9a-f]{64}$/.exec(key) ?? [];
  return tenant === undefined ? undefined : { tenant, id };
}

export function hashKey(key: string): Buffer {
  return createHash('sha256').update(key).digest();
}

/** Takes the same time wherever they differ. */
export function sameHash(one: Buffer, other: Buffer): boolean {
  return one.length === other.length && timingSafeEqual(one, other);
}

/** Failed sign-ins are not throttled, so a key has to be too long to guess. */
export const MIN_ADMIN_KEY_LENGTH = 16;

/**
 * The keys that authenticate. A shorter one may still be listed beside them: a cluster needs its old key to open its
 * secret while it rotates to a new one.
 */
export function usableAdminKeys(keys: readonly string[]): string[] {
  return keys.filter((key) => key.length >= MIN_ADMIN_KEY_LENGTH);
}
