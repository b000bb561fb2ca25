/** Finds the peers' programs. What is missing is fetched into node_modules/.cache, and never into the system. */
import { execFile } from 'node:child_process';
import { existsSync, rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const CACHE = fileURLToPath(new URL('../../../node_modules/.cache/topicmux', import.meta.url));

export async function run(file, args, options) {
  const { stdout, stderr } = await promisify(execFile)(file, args, { maxBuffer: 2 ** 26, ...options });
  return stdout + stderr;
}

/** Debian puts servers in /usr/sbin, which is not on every user's PATH. */
export function onPath(name) {
  const folders = [...process.env.PATH.split(delimiter), '/usr/sbin'];
  return folders.map((folder) => join(folder, name)).find((file) => existsSync(file));
}

/** The path of `file` in a cached folder, which `fetch(folder)` fills unless that file is there. */
export async function cached({ folder: name, file, remedy }, fetch) {
  const folder = join(CACHE, name);
  if (!existsSync(join(folder, file))) {
    console.error(`Fetching ${name}…`);
    try {
      await fetch(folder);
    } catch (cause) {
      rmSync(folder, { recursive: true, force: true });
      throw new Error(`${remedy} (${cause.message.split('\n')[0]})`, { cause });
    }
  }
  return join(folder, file);
}

export function builtByGo(name, module, version) {
  return cached({ folder: `${name}-${version}`, file: name, remedy: 'Install Go, which builds it' }, (folder) =>
    run('go', ['install', `${module}@${version}`], { env: { ...process.env, GOBIN: folder } }),
  );
}
