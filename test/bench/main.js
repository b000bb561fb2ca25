/** `npm run bench -- [suite… | all] [--scale 0.1]`. Each suite is a file here that exports `run({ scaled })`. */
import { readdirSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';

const suites = readdirSync(new URL('.', import.meta.url))
  .filter((name) => name.endsWith('.js') && name !== 'main.js')
  .map((name) => name.slice(0, -3));
const { values, positionals } = parseArgs({ allowPositionals: true, options: { scale: { type: 'string' } } });
const scale = Number(values.scale ?? 1);
const chosen = positionals.includes('all') ? suites : positionals.length > 0 ? positionals : ['topics'];
if (!(scale > 0) || chosen.some((name) => !suites.includes(name))) {
  console.error(`Usage: npm run bench -- [${suites.join(' | ')} | all] [--scale 0.1]`);
  process.exit(2);
}

console.log(`Node ${process.versions.node} on ${cpus().length} cores (${cpus()[0].model}), scale ${scale}`);
for (const name of chosen) {
  console.log(`\n## ${name}`);
  const { run } = await import(`./${name}.js`);
  await run({ scaled: (size) => Math.max(1, Math.round(size * scale)) });
}
if (positionals.length === 0) console.log(`\nFor more: npm run bench -- ${suites.join(' | ')} | all`);
