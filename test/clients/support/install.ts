/** Fetches or builds the clients, once, into node_modules/.cache. It needs Maven, Python with venv, and Go. */
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { TestProject } from 'vitest/node';
import { fetchJars } from '../../kafka/support/broker.js';

const run = promisify(execFile);
const CACHE = fileURLToPath(new URL('../../../node_modules/.cache/topicmux', import.meta.url));
const PROGRAMS = fileURLToPath(new URL('../programs', import.meta.url));

async function installPython() {
  const python = join(CACHE, 'python/bin/python');
  await run('python3', ['-m', 'venv', join(CACHE, 'python')]);
  await run(python, ['-m', 'pip', 'install', '--quiet', '-r', join(PROGRAMS, 'requirements.txt')]);
  return python;
}

async function buildFranz() {
  const franz = join(CACHE, 'franz-go');
  await run('go', ['build', '-buildvcs=false', '-o', franz, '.'], { cwd: join(PROGRAMS, 'franz-go') });
  return franz;
}

/** The generator needs TypeScript 5, so it cannot be one of the project's own packages. */
async function installGenerator() {
  const generator = join(CACHE, 'openapi-typescript');
  const packages = ['openapi-typescript@7.13.0', 'openapi-fetch@0.17.0', 'typescript@5.9'];
  await run('npm', ['install', '--prefix', generator, '--ignore-scripts', '--no-audit', ...packages]);
  return generator;
}

export default async function setup(project: TestProject) {
  const [jars, python, franz, generator] = await Promise.all([
    fetchJars(),
    installPython(),
    buildFranz(),
    installGenerator(),
  ]);
  project.provide('installed', { jars, python, franz, generator });
}
