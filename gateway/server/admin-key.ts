/** Checks the admin keys at start-up, and makes one for a gateway that was given none. */
import { open, readFile, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import type { Log } from '../core/api/services.js';
import { MIN_ADMIN_KEY_LENGTH, randomSecret, usableAdminKeys } from '../core/auth/keys.js';
import { secrets } from './config/values.js';

export const ADMIN_KEY_FILE = 'admin.key';

/** Refuses a start at which nobody could sign in. `source` says where the keys came from. */
export function checkAdminKeys(keys: readonly string[], source: string, log: Pick<Log, 'warn'>): void {
  const usable = usableAdminKeys(keys).length;
  const short = `shorter than ${MIN_ADMIN_KEY_LENGTH} characters`;
  if (usable === 0) {
    throw new TopicmuxError(
      'invalid_request',
      `The admin key in ${source} is ${short}. Give a long random one, such as the output of "openssl rand -hex 32". In a cluster that was made with the short key, list both: new,old.`,
    );
  }
  if (usable < keys.length) log.warn(`An admin key is ${short}, so it authenticates nothing`, { source });
}

/**
 * Reads `admin.key`, or makes it. During a rotation the file may hold several keys, one to a line. Call this while
 * holding the data folder's lock.
 */
export async function loadAdminKeys(folder: string): Promise<{ file: string; keys: string[] }> {
  const file = join(folder, ADMIN_KEY_FILE);
  const text = await readFile(file, 'utf8').catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
    return '';
  });
  if (text.trim() !== '') return { file, keys: secrets.parse(text.split(/[\r\n,]/), `The contents of ${quote(file)}`) };

  // Renamed once it is whole, so that a crash cannot leave a short key behind.
  const key = `tma_${randomSecret()}`;
  const handle = await open(`${file}.new`, 'w', 0o600);
  try {
    await handle.writeFile(`${key}\n`);
    await handle.sync();
  } finally {
    await handle.close();
  }
  await rename(`${file}.new`, file);
  return { file, keys: [key] };
}
