/** The real folder in which SQLite keeps the files that it cannot put on the fake disk. */
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** File contents by name. */
export type NativeFiles = ReadonlyMap<string, Buffer>;

const ROOT = existsSync('/dev/shm') ? '/dev/shm' : tmpdir();

export class NativeFolder {
  readonly #path = mkdtempSync(join(ROOT, 'topicmux-fake-'));

  constructor(files: NativeFiles = new Map()) {
    for (const [name, bytes] of files) writeFileSync(join(this.#path, name), bytes);
  }

  pathOf(fakePath: string) {
    return join(this.#path, fakePath.replaceAll('/', '_'));
  }

  /** Shared memory is left out: it dies with its process. */
  snapshot(): NativeFiles {
    const names = readdirSync(this.#path).filter((name) => !name.endsWith('-shm'));
    return new Map(names.map((name) => [name, readFileSync(join(this.#path, name))]));
  }

  remove() {
    rmSync(this.#path, { recursive: true, force: true });
  }
}
