/** Runs after the compiler, and makes a copy of the SDK for tools that cannot `require` an ES module, such as Jest. */
import { cpSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

const outdir = 'dist/sdk-commonjs';
await build({
  entryPoints: ['sdk/index.ts'],
  outdir,
  bundle: true,
  packages: 'external',
  format: 'cjs',
  platform: 'node',
  target: 'es2022',
  // Jest refuses `import()`, so it becomes `require`.
  supported: { 'dynamic-import': false },
  // Jest's jsdom environment lacks these two. The directive must stay first.
  banner: {
    js: `'use strict'; const { TextEncoder, TextDecoder } = globalThis.TextEncoder ? globalThis : require('util');`,
  },
  logLevel: 'warning',
});

// Node, TypeScript and bundlers learn what these files are from the nearest package.json.
writeFileSync(`${outdir}/package.json`, JSON.stringify({ type: 'commonjs', browser: { ws: false, util: false } }));
cpSync('dist/sdk', outdir, { recursive: true, filter: (path) => !path.endsWith('.js') });
