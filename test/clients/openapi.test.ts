/** The OpenAPI document, in the hands of two generators and a fuzzer. */
import { copyFileSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { temporaryFolder } from '../support/files.js';
import { spawnGateway } from '../support/process.js';
import { programFile, start } from './support/programs.js';

const { python, generator } = inject('installed');

async function setUp() {
  const { url, adminKey, http } = await spawnGateway();
  await http.put('/v1/tenants/acme', {});
  const folder = temporaryFolder();
  const document = (await http.get('/openapi.json')).body;
  writeFileSync(join(folder, 'openapi.json'), JSON.stringify(document));
  const run = (file, ...args) => start(file, args, '', folder).finished();
  const topicsOfAcme = async () => (await http.get('/v1/tenants/acme')).body.usage.topics;
  return { url, adminKey, folder, document, run, topicsOfAcme };
}

test('a generated Python client has every operation, and publishes, reads, pulls and exports', async () => {
  const { url, adminKey, folder, document, run, topicsOfAcme } = await setUp();
  writeFileSync(join(folder, 'config.yml'), 'post_hooks: []');
  const options = ['--path', 'openapi.json', '--config', 'config.yml', '--meta', 'none', '--output-path', 'topicmux'];
  await run(python, '-m', 'openapi_python_client', 'generate', ...options);

  const modules = (name) =>
    readdirSync(join(folder, 'topicmux', name), { recursive: true }).filter((file) => /[a-z]\.py$/.test(file));
  expect(modules('api')).toHaveLength(Object.values(document.paths).flatMap(Object.values).length);
  expect(modules('models').filter((file) => /failure|default/.test(file))).toEqual(['failure.py', 'failure_cause.py']);

  copyFileSync(programFile('generated.py'), join(folder, 'main.py'));
  expect(await run(python, 'main.py', url, adminKey)).toEqual([
    'published 0',
    'read cGFpZA==',
    'pulled orders.1 1',
    'failed 0',
    'refused not_found',
    'exported 1',
  ]);
  expect(await topicsOfAcme()).toBe(1);
});

test('a generated TypeScript client compiles, and publishes, reads and pulls', async () => {
  const { url, adminKey, folder, run, topicsOfAcme } = await setUp();
  symlinkSync(join(generator, 'node_modules'), join(folder, 'node_modules'));
  copyFileSync(programFile('generated.mts'), join(folder, 'main.mts'));
  await run('node_modules/.bin/openapi-typescript', 'openapi.json', '--output', 'topicmux.d.ts');
  await run('node_modules/.bin/tsc', '--strict', '--module', 'nodenext', '--skipLibCheck', 'main.mts');

  const main = `import('./main.mjs').then(({ work }) => work(...process.argv.slice(1))).then(JSON.stringify).then(console.log)`;
  const [result] = await run(process.execPath, '--eval', main, url, adminKey);
  expect(JSON.parse(result)).toEqual({ published: 'orders.1', read: ['paid'], pulled: [['orders.1', 1]] });
  expect(await topicsOfAcme()).toBe(1);
});

test('schemathesis finds no server error, and no answer that the document does not describe', async () => {
  const { url, adminKey, run } = await setUp();
  const checks = 'not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance';
  const lines = await run(
    join(dirname(python), 'schemathesis'),
    ...['run', 'openapi.json', '--url', url, '--header', `Authorization: Bearer ${adminKey}`, '--checks', checks],
    ...['--phases', 'fuzzing', '--max-examples', '10', '--seed', '1', '--suppress-health-check', 'all', '--no-color'],
  );
  expect(lines.join('\n')).toMatch(/\b(\d{3,}) generated, \1 passed/);
});
