/** Publishing over HTTP, on connections that are kept alive. No peer has an HTTP interface of its own. */
import { Agent, request } from 'node:http';
import { check, flood, PAYLOAD } from '../../support/load.js';
import { after } from './publish.js';

const BATCH = 500;
const SECONDS = 2;

export const http = {
  name: 'http',
  capSeconds: 20,
  rows: { single: 'HTTP: messages/s, one in a request', batched: 'HTTP: messages/s, 500 in a request' },
  cannot: (system) => !system.endpoint && 'no HTTP',
  async run({ system, port, plan }) {
    const { url, key } = system.endpoint(port);
    const agent = new Agent({ keepAlive: true });
    const post = async (path, type, body, status) => {
      const headers = { authorization: `Bearer ${key}`, 'content-type': type };
      const answer = await new Promise((resolve, reject) => {
        request(url + path, { method: 'POST', agent, headers }, (response) => {
          response.on('end', () => resolve(response)).resume();
        })
          .on('error', reject)
          .end(body);
      });
      check('The status', answer.statusCode, status);
    };
    const single = await flood({ count: plan.scaled(100_000), inFlight: 128, stop: after(SECONDS) }, (index) =>
      post(`/v1/topics/${plan.topicOf(index)}/messages`, 'application/octet-stream', PAYLOAD, 201),
    );
    const data = PAYLOAD.toString('base64');
    const batched = await flood({ count: plan.scaled(2000), inFlight: 16, stop: after(SECONDS) }, (index) => {
      const line = (_, at) => `{"topic":"${plan.topicOf(index * BATCH + at)}","dataBase64":"${data}"}`;
      // A batch with any failure answers 207.
      return post('/v1/messages', 'application/json', `[${Array.from({ length: BATCH }, line)}]`, 200);
    });
    agent.destroy();
    return { single: single.rate, batched: batched.rate * BATCH };
  },
};
