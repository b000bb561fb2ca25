/** A Kafka client that sends single requests, in any version. Call `connectKafka` inside a test. */
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { expect, onTestFinished } from 'vitest';
import { FrameReader } from '../../gateway/transports/kafka/frame-reader.js';
import { WireReader, WireWriter } from '../../gateway/transports/kafka/wire/bytes.js';
import { SASL_AUTHENTICATE, SASL_HANDSHAKE } from '../../gateway/transports/kafka/wire/connect-apis.js';
import { hasResponseTags } from '../../gateway/transports/kafka/wire/frames.js';
import type { Api, Decoded, Encodable, Fields } from '../../gateway/transports/kafka/wire/schema.js';
import { ADMIN_KEY } from './http.js';

export function requestFrame(api, version: number, request, correlationId = 0, clientId = 'test'): Buffer {
  const writer = new WireWriter();
  writer.int16(api.key);
  writer.int16(version);
  writer.int32(correlationId);
  writer.int16(clientId.length);
  writer.text(clientId, clientId.length);
  if (version >= api.flexibleFrom) writer.varint(0);
  api.codecs(version).request.write(writer, request);
  return writer.frame();
}

export class KafkaClient {
  readonly closed: Promise<unknown>;
  readonly #frames: FrameReader;
  #last: Promise<unknown> = Promise.resolve();
  #sent = 0;

  constructor(readonly socket: Socket) {
    this.#frames = new FrameReader(socket.setNoDelay().on('error', () => {}));
    this.closed = new Promise((resolve) => socket.once('close', resolve));
  }

  /** It writes at once, so several calls are pipelined. It rejects if the connection closes first. */
  async send<F extends Fields, R extends Fields>(api: Api<F, R>, version: number, request: Encodable<F> = {}) {
    const id = ++this.#sent;
    this.socket.write(requestFrame(api, version, request, id));
    const frame = await this.nextFrame();
    const reader = new WireReader(frame, Infinity);
    if (reader.int32() !== id) throw new Error(`The answer to ${api.name} is out of order`);
    if (hasResponseTags(api, version)) reader.skipTags();
    const response: Decoded<R> = api.codecs(version).response.read(reader);
    if (reader.position !== frame.length) throw new Error(`The answer to ${api.name} has bytes left over`);
    return response;
  }

  nextFrame(): Promise<Buffer> {
    const next = this.#last.then(async () => {
      const length = await this.#frames.length(2 ** 30);
      const frame = length === undefined ? undefined : await this.#frames.take(length);
      if (!frame) throw new Error('The connection closed');
      return frame;
    });
    this.#last = next.catch(() => {});
    return next;
  }

  async signIn({ user = 'default', password = ADMIN_KEY } = {}) {
    await this.send(SASL_HANDSHAKE, 1, { mechanism: 'PLAIN' });
    return this.send(SASL_AUTHENTICATE, 2, { authBytes: Buffer.from(`\0${user}\0${password}`) });
  }

  close() {
    this.socket.destroy();
  }
}

/** For a gateway in a process of its own. */
export async function kafkaAddressOf(gateway: { output(): { stdout: string } }) {
  const printed = () => /Kafka clients connect to (\S+)\s/.exec(gateway.output().stdout)?.[1];
  await expect.poll(printed).toBeDefined();
  return { kafkaAddress: printed() };
}

/** Connects without signing in. The gateway must have been started with `kafkaApiPort: 0`. */
export async function openKafka({ kafkaAddress }: { kafkaAddress?: string }) {
  const { hostname, port } = new URL(`kafka://${kafkaAddress}`);
  const client = new KafkaClient(connect(Number(port), hostname));
  onTestFinished(() => client.close());
  await once(client.socket, 'connect');
  return client;
}

/** Signs in to the default tenant with the admin key, unless told otherwise. */
export async function connectKafka(gateway: { kafkaAddress?: string }, login?: { user?: string; password?: string }) {
  const client = await openKafka(gateway);
  const { errorCode, errorMessage } = await client.signIn(login);
  if (errorCode !== 0) throw new Error(`The sign-in was refused: ${errorMessage}`);
  return client;
}
