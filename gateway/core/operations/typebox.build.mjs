/** Runs after the compiler, and puts TypeBox and its licence into the one file that imports it. */
import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

await build({
  entryPoints: ['gateway/core/operations/typebox.ts'],
  outfile: 'dist/gateway/core/operations/typebox.js',
  bundle: true,
  format: 'esm',
  platform: 'node',
  banner: { js: `/*\n${readFileSync('node_modules/typebox/license')}*/` },
  logLevel: 'warning',
});
