/** The SDK from the tarball, under the tools that other projects build and test with. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { startTestGateway } from '../support/gateway.js';
import { CHECKOUT, Workspace } from './workspace.js';

const TOOLS = [
  'typescript-5.0@npm:typescript@5.0',
  'typescript-5@npm:typescript@5',
  '@types/node@20',
  'jest@29',
  'jest-environment-jsdom@29',
  'webpack@5',
];

/** Goes after a line that imports `connect` and `TopicmuxError`. */
const ROUND_TRIP = `
  async function roundTrip() {
    const client = await connect({ url: process.env.TOPICMUX_URL, key: process.env.TOPICMUX_KEY });
    await client.publish('a', { n: 7 }, { headers: { type: 'json' } });
    await client.publish('a', new Uint8Array([1, 2]));
    await client.publish('a', Buffer.from('bytes'));
    const [json, array, buffer] = (await client.read('a')).messages;
    const refusal = await client.topics.describe('missing').catch((error) => error);
    await client.close();
    return [json.json().n, json.headers.type, array.data.join('+'), buffer.text(), refusal instanceof TopicmuxError].join();
  }
`;
const EXPECTED = '7,json,1+2,bytes,true';
const IMPORT = "import { connect, TopicmuxError } from 'topicmux/sdk';";
const REQUIRE = "const { connect, TopicmuxError } = require('topicmux/sdk');";
const program = (header: string) => `${header} ${ROUND_TRIP} roundTrip().then(console.log);`;

const workspace = new Workspace();
let project: string;

beforeAll(async () => {
  project = await workspace.install('tools', '--ignore-scripts', await workspace.pack(CHECKOUT), ...TOOLS);
});
afterAll(() => workspace.remove());

function saved(name: string, text: string) {
  writeFileSync(join(project, name), text);
  return name;
}

const node = (...args: string[]) => workspace.run(project, process.execPath, ...args);

describe('it talks to a gateway', () => {
  beforeEach(async () => {
    const { url, adminKey } = await startTestGateway();
    Object.assign(workspace.env, { TOPICMUX_URL: url, TOPICMUX_KEY: adminKey });
  });

  test('from CommonJS', async () => {
    expect(await node(saved('app.cjs', program(REQUIRE)))).toBe(`${EXPECTED}\n`);
  });

  test('from CommonJS that cannot require an ES module', async () => {
    expect(await node('--no-experimental-require-module', saved('app.cjs', program(REQUIRE)))).toBe(`${EXPECTED}\n`);
  });

  // Each bundle is written outside the project, where there is no node_modules.
  test.each([
    ['import', 'cjs', IMPORT],
    ['require', 'cjs', REQUIRE],
    ['import', 'esm', IMPORT],
  ])('bundled for Node by esbuild, from %s to %s', async (_from, format, header) => {
    const outfile = workspace.path(format === 'cjs' ? 'bundle.cjs' : 'bundle.mjs');
    // esbuild needs this for any CommonJS package, here `ws`, in a bundle that is an ES module.
    const banner = "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);";
    const { warnings } = await build({
      stdin: { contents: program(header), resolveDir: project },
      bundle: true,
      platform: 'node',
      format,
      banner: { js: format === 'esm' ? banner : '' },
      outfile,
    });
    expect(warnings).toEqual([]);
    expect(await node(outfile)).toBe(`${EXPECTED}\n`);
  });

  test('bundled for Node by webpack', async () => {
    const entry = `./${saved('entry.mjs', program(IMPORT))}`;
    const config = { entry, target: 'node', mode: 'production', output: { path: workspace.path('webpack') } };
    const script = `require('webpack')(${JSON.stringify(config)}, (_, stats) => console.log(stats.toString('errors-only')))`;
    expect((await node('--input-type=commonjs', '-e', script)).trim()).toBe('');
    expect(await node(workspace.path('webpack', 'main.js'))).toBe(`${EXPECTED}\n`);
  });

  test.each(['node', 'jsdom'])("in Jest's %s environment", async (environment) => {
    saved(
      'app.test.cjs',
      `${REQUIRE} ${ROUND_TRIP} test('it', async () => expect(await roundTrip()).toBe('${EXPECTED}'));`,
    );
    const options = ['--json', `--env=${environment}`, '--testMatch=**/app.test.cjs', '--testTimeout=60000'];
    expect(JSON.parse(await node('node_modules/jest/bin/jest.js', ...options)).numPassedTests).toBe(1);
  });
});

test('a program that both imports and requires it gets one copy, so that instanceof holds', async () => {
  const source = `${REQUIRE} import('topicmux/sdk').then((sdk) => console.log(sdk.TopicmuxError === TopicmuxError));`;
  expect(await node(saved('both.cjs', source))).toBe('true\n');
});

test('a browser bundle that requires it takes in nothing else', async () => {
  const stdin = { contents: REQUIRE, resolveDir: project };
  const { metafile } = await build({ stdin, absWorkingDir: project, bundle: true, metafile: true, write: false });
  const inputs = Object.keys(metafile.inputs).filter((input) => metafile.inputs[input].bytes > 0);
  expect(inputs).toEqual(['node_modules/topicmux/dist/sdk-commonjs/index.js', '<stdin>']);
});

const TYPED = `
  import { connect, type Message } from 'topicmux/sdk';
  export async function first(): Promise<Message | undefined> {
    const client = await connect({ url: 'http://127.0.0.1:4884', token: 'token' });
    for await (const message of client.subscribe('a')) {
      // @ts-expect-error: this is an error only if the types were found.
      message.offset.toUpperCase();
      return message;
    }
  }
`;

describe.each(['typescript-5.0', 'typescript-5'])('its types pass in %s, without skipLibCheck', (compiler) => {
  test.each([
    ['node10', 'app.ts', { module: 'commonjs', target: 'es2016', types: [] }],
    ['node16', 'app.cts', { module: 'node16', target: 'es2022', lib: ['es2022'], types: ['node'] }],
    ['node16', 'app.mts', { module: 'node16', target: 'es2022', lib: ['es2022'], types: ['node'] }],
    ['bundler', 'app.ts', { module: 'esnext', target: 'es2020', lib: ['es2020', 'dom'], types: [] }],
  ])('with %s resolution, from %s', async (moduleResolution, file, options) => {
    const compilerOptions = { ...options, moduleResolution, strict: true, noEmit: true };
    saved('tsconfig.json', JSON.stringify({ compilerOptions, files: [saved(file, TYPED)] }));
    expect(await node(`node_modules/${compiler}/bin/tsc`)).toBe('');
  });
});
