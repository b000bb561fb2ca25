/** A folder outside the checkout in which to clone, pack and install it, with the real npm and its install scripts. */
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));

export class Workspace {
  readonly folder = mkdtempSync(join(tmpdir(), 'topicmux-package-'));
  /** What a user's shell has: nothing that `npm run` added, and so no way into the checkout. */
  readonly env: Record<string, string | undefined> = {
    ...Object.fromEntries(
      Object.entries(process.env).filter(
        ([name]) => !/^(TOPICMUX_|NODE_(ENV|PATH)$|npm_(?!config_)|npm_config_(local_|global_)?prefix)/.test(name),
      ),
    ),
    PATH: process.env.PATH?.split(':')
      .filter((folder) => !folder.includes('node_modules'))
      .join(':'),
    npm_config_prefer_offline: 'true',
  };

  path(...parts: string[]) {
    return join(this.folder, ...parts);
  }

  run(cwd: string, command: string, ...args: string[]) {
    return new Promise<string>((resolve, reject) => {
      execFile(command, args, { cwd, env: this.env }, (error, stdout) => {
        if (error) reject(new Error(`${error.message}\n${stdout}`));
        else resolve(stdout);
      });
    });
  }

  /**
   * better-sqlite3's install script downloads a binary, or else compiles for minutes. This hands it the checkout's
   * binary in place of the download. With PACKAGE_TEST_COMPILE set, or for another version, it does as it would.
   */
  async offerPrebuiltSqlite() {
    if (process.env.PACKAGE_TEST_COMPILE) return;
    const sqlite = join(CHECKOUT, 'node_modules/better-sqlite3');
    const { version } = JSON.parse(readFileSync(join(sqlite, 'package.json'), 'utf8'));
    const name = `better-sqlite3-v${version}-node-v${process.versions.modules}-${process.platform}-${process.arch}.tar.gz`;
    await this.run(sqlite, 'tar', 'czf', this.path(name), 'build/Release/better_sqlite3.node');
    this.env.npm_config_better_sqlite3_local_prebuilds = this.folder;
  }

  /** A repository of the working tree as it is now, committed or not, without anything that git ignores. */
  async snapshot() {
    const repository = this.path('repository');
    const listing = await this.run(CHECKOUT, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
    for (const file of listing.split('\0')) {
      if (file && existsSync(join(CHECKOUT, file))) cpSync(join(CHECKOUT, file), join(repository, file));
    }
    const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
    await this.run(repository, 'git', 'init', '--quiet');
    await this.run(repository, 'git', 'add', '--all');
    await this.run(repository, 'git', ...author, 'commit', '--quiet', '--message', 'Snapshot');
    return repository;
  }

  /** Builds and packs a checkout, and returns the tarball's path. */
  async pack(checkout: string) {
    const printed = await this.run(checkout, 'npm', 'pack', '--silent', '--pack-destination', this.folder);
    return this.path(printed.trim().split('\n').at(-1));
  }

  /** A new project that has run `npm install` with these arguments. */
  async install(name: string, ...args: string[]) {
    const project = this.path(name);
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), JSON.stringify({ name, private: true, type: 'module' }));
    await this.run(project, 'npm', 'install', ...args);
    return project;
  }

  remove() {
    rmSync(this.folder, { recursive: true, force: true });
  }
}
