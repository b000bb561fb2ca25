/** Bundles TypeBox and its licence into one file. `typebox.ts` says why. */
import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

await build({
  stdin: { contents: `export { Type } from 'typebox'; export { Compile } from 'typebox/compile';`, resolveDir: '.' },
  outfile: 'dist/vendor/typebox.js',
  bundle: true,
  format: 'esm',
  platform: 'node',
  banner: { js: `/*\n${readFileSync('node_modules/typebox/license')}*/` },
  logLevel: 'warning',
});
