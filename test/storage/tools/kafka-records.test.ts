import { join } from 'node:path';
import { expect, test } from 'vitest';
import { INIT_PRODUCER_ID } from '../../../gateway/transports/kafka/wire/data-apis.js';
import { temporaryFolder } from '../../support/files.js';
import { startTestGateway } from '../../support/gateway.js';
import { connectKafka } from '../../support/kafka-client.js';
import { fetchFrom, produce } from '../../support/kafka-records.js';
import { ViewConsumer } from '../../support/kafka-views.js';
import { spawnCommand } from '../../support/process.js';
import { ok } from '../../support/requests.js';

const RECORD = { key: Buffer.from([255, 0]), value: null, timeMs: 7, headers: [['a', null]] };

async function topicmux(...args: string[]) {
  const { code, stderr } = await spawnCommand(args).exited;
  expect(code, stderr).toBe(0);
}

test("a restore brings back Kafka's records, producers and views, and refuses a view's offset from after the backup", async () => {
  const first = await startTestGateway({ kafkaApiPort: 0, partitions: 1 });
  await ok(first.http.put('/v1/views/all', { topics: ['t'] }));
  let client = await connectKafka(first);
  const { producerId: id } = await client.send(INIT_PRODUCER_ID, 4, { transactionalId: null });
  const send = async (sequence) => (await produce(client, 't', [RECORD], { producer: { id, sequence } })).baseOffset;
  const [early, late] = [new ViewConsumer(client, 'all', 1), new ViewConsumer(client, 'all', 1)];
  await send(0);
  await early.drain();
  const [backup, data] = ['backup', 'data'].map((name) => join(temporaryFolder(), name));
  await topicmux('backup', backup, '--data', first.data);
  await send(1);
  await late.drain();
  await first.close();
  await topicmux('restore', backup, '--data', data);

  const second = await startTestGateway({ kafkaApiPort: 0, data });
  [client, early.client, late.client] = await Promise.all([1, 2, 3].map(() => connectKafka(second)));
  expect(await send(0)).toBe(0);
  expect((await fetchFrom(client, 't', 0)).records).toEqual([{ ...RECORD, offset: 0 }]);
  expect(await early.drain()).toEqual([]);
  const offset = (await produce(client, 't', ['new'])).baseOffset;
  await expect(late.poll()).rejects.toThrow('OFFSET_OUT_OF_RANGE');
  const [{ place, offset: sequence }] = await early.drain();
  expect(place).toBe(`t ${offset}`);
  late.offsets[0] = sequence;
  expect(await late.drain()).toMatchObject([{ place }]);
  // The log's sequences have jumped by more than one batch can span.
  expect(await new ViewConsumer(client, 'all', 1).drain()).toMatchObject([{ place: 't 0' }, { place }]);
});
