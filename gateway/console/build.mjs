/** Bundles the console into dist/console, with the licences of the libraries that go into it. */
import { readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

const outdir = 'dist/console';
const { metafile } = await build({
  entryPoints: ['main.tsx', 'index.html', 'icon.svg'].map((file) => `gateway/console/app/${file}`),
  loader: { '.html': 'copy', '.svg': 'copy' },
  outdir,
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome111', 'firefox121', 'safari17'],
  banner: { js: '/* Licences of the bundled libraries: licenses.txt */' },
  metafile: true,
  logLevel: 'warning',
});

const bundled = Object.keys(metafile.inputs).filter((path) => metafile.inputs[path].bytes > 0);
const libraries = new Set(bundled.flatMap((path) => /.*node_modules\/[^/]+/.exec(path) ?? []));
const notices = [...libraries].map((folder) => `${folder.split('/').at(-1)}\n\n${readFileSync(`${folder}/LICENSE`)}`);
writeFileSync(`${outdir}/licenses.txt`, notices.join('\n\n'));
