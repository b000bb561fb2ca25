/** The admin key of a gateway that was given none. Call this while holding the data folder's lock. */
import { open, readFile, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { quote } from '../../../sdk/protocol/errors.js';
import { secrets } from '../../config-values.js';
import { randomSecret } from './keys.js';

export const ADMIN_KEY_FILE = 'admin.key';

/** Reads `admin.key`, or makes it. During a rotation the file may hold several keys, one to a line. */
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
