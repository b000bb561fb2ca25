/**
 * What a request costs. Under `wrk`: single requests against an empty Fastify route, and batches against the SDK. Then
 * a lone publish and batches over the WebSocket, against Valkey.
 */
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { besideValkey } from './support/beside-valkey.js';
import { withGateway } from './support/gateway.js';
import { check, flood, percentiles } from './support/load.js';
import { gaugesOf } from './support/process.js';
import { table, target } from './support/report.js';

const TOPICS = 10_000;
const BATCH = 500;
const ROUNDS = 3;
/** As JSON it has 256 bytes. */
const TEXT = 'x'.repeat(254);
const topicOf = (index) => `t.${(index * 7919) % TOPICS}`;

const EMPTY_ROUTE = `const app = require('fastify')();
  app.addContentTypeParser('text/plain', { parseAs: 'buffer' }, (_, body, done) => done(null, body));
  app.post('/v1/topics/:topic/messages', async ({ params }) => ({ topic: params.topic, offset: 0 }));
  app.listen({ port: 0, host: '127.0.0.1' }).then(console.log);`;

const single = (index) => ['POST', `/v1/topics/${topicOf(index)}/messages`, 'text/plain', `"${TEXT}"`];
const page = (index) => ['GET', `/v1/topics/${topicOf(index)}/messages?last=1`];
const batch = (index) => {
  const messages = Array.from({ length: BATCH }, (_, at) => ({ topic: topicOf(index * BATCH + at), data: TEXT }));
  return ['POST', '/v1/messages', 'application/json', JSON.stringify(messages)];
};

export async function run({ scaled }) {
  const folder = mkdtempSync(join(tmpdir(), 'topicmux-wrk-'));
  const empty = spawn(process.execPath, ['-e', EMPTY_ROUTE], {
    cwd: new URL('.', import.meta.url),
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  try {
    const url = String(await once(empty.stdout, 'data')).trim();
    const bare = { url, ...gaugesOf(() => empty.pid) };
    await withGateway([], (gateway) => compare(gateway, bare, join(folder, 'load.lua'), scaled(5)));
  } finally {
    empty.kill();
    rmSync(folder, { recursive: true });
  }
  await besideValkey(scaled);
}

async function compare(gateway, bare, script, seconds) {
  const admin = await gateway.connect();
  await admin.tenants.put('acme', {});
  const { key } = await admin.keys.create('acme', {});
  const client = await gateway.connect({ key });
  const publish = (index) => client.publish(topicOf(index), TEXT);
  await flood({ count: TOPICS }, publish);

  const http = (server, request, { connections = 128, messages = 1 } = {}) => ({
    server,
    load: async () => {
      writeFileSync(
        script,
        scriptOf(
          Array.from({ length: TOPICS / messages }, (_, index) => request(index)),
          key,
        ),
      );
      return wrk(server.url, script, { connections, seconds, messages });
    },
  });
  const sdk = () => {
    const endMs = performance.now() + 1000 * seconds;
    return flood({ stop: () => performance.now() > endMs }, publish);
  };
  const [empty, singles, pages, batches, socket] = await measure({
    'An empty Fastify route': http(bare, single),
    'One publish in a request': http(gateway, single),
    'One message in a page': http(gateway, page),
    [`${BATCH} publishes in a request`]: http(gateway, batch, { connections: 16, messages: BATCH }),
    'Publishes through the SDK': { server: gateway, load: sdk },
  });
  target('Single publishes, against the empty route', singles / empty, { atLeast: 0.6 });
  target('One-message pages, against the empty route', pages / empty, { atLeast: 0.5 });
  target('Batches over HTTP, against the SDK', batches / socket, { atLeast: 0.6 });
}

/** The loads take turns, after a round that warms them up. Returns the median rate of each. */
async function measure(loads) {
  const cases = Object.entries(loads).map(([name, each]) => ({ name, ...each, rates: [], micros: [] }));
  for (let round = 0; round <= ROUNDS; round++) {
    for (const { server, load, rates, micros } of cases) {
      const before = server.cpuSeconds();
      const { count, rate } = await load();
      if (round === 0) continue;
      rates.push(rate);
      micros.push((1e6 * (server.cpuSeconds() - before)) / count);
    }
  }
  table(
    cases.map(({ name, rates, micros }) => ({
      Load: name,
      'Messages/s': percentiles(rates).p50,
      Lowest: Math.min(...rates),
      Highest: Math.max(...rates),
      'Server CPU for each, µs': percentiles(micros).p50,
    })),
  );
  return cases.map(({ rates }) => percentiles(rates).p50);
}

/** Sends these requests over and over. They are made beforehand, so that `wrk` takes little of the machine. */
function scriptOf(requests, key) {
  const rows = requests.map((parts) => `{${parts.map((part) => JSON.stringify(part))}}`);
  return `local rows, sent = {${rows.join(',\n')}}, 0
    function init()
      for index, row in ipairs(rows) do
        rows[index] = wrk.format(row[1], row[2], { Authorization = "Bearer ${key}", ["Content-Type"] = row[3] }, row[4])
      end
    end
    function request()
      sent = sent + 1
      return rows[sent % #rows + 1]
    end`;
}

async function wrk(url, script, { connections, seconds, messages }) {
  const flags = ['-t1', `-c${connections}`, `-d${seconds}s`, '--timeout', '30s', '-s', script];
  const { stdout } = await promisify(execFile)('wrk', [...flags, url]);
  check('Failed requests', /(Non-2xx|Socket errors).*/.exec(stdout)?.[0], undefined);
  const figure = (pattern) => messages * Number(pattern.exec(stdout)[1]);
  return { count: figure(/(\d+) requests in/), rate: figure(/Requests\/sec:\s+([\d.]+)/) };
}
