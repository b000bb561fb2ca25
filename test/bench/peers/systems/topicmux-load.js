/**
 * topicmux's load tool. Like the peers' tools, it fills in ready-made requests and keeps nothing for each message. It
 * speaks docs/protocol.md on one socket, and checks every acknowledgement.
 */
import { randomUUID } from 'node:crypto';
import { on, once } from 'node:events';
import { WebSocket } from 'ws';
import { AckFlag, ClientFrame, jsonFrame, ServerFrame } from '../../../../dist/sdk/protocol/frames.js';
import { putVarint, readVarint } from '../../../../dist/sdk/protocol/varint.js';
import { check, PAYLOAD } from '../../support/load.js';
import { IN_FLIGHT } from '../plan.js';

const BATCH = 1024;
/** As long as the names that valkey-benchmark makes. */
const NAME = 'native.000000000000';

function varints(...values) {
  const bytes = [];
  for (const value of values) putVarint(bytes, bytes.length, value);
  return Buffer.from(bytes);
}

const DRAFT = Buffer.concat([varints(NAME.length), Buffer.from(NAME), varints(0, 0, PAYLOAD.length), PAYLOAD]);
const DRAFTS = Buffer.alloc(BATCH * DRAFT.length, DRAFT);

/** Returns the frame's type, and a reader of the numbers that follow its id. */
function open(frame) {
  const place = { position: 1 };
  const number = () => readVarint(frame, place);
  number();
  return { type: frame[0], place, number };
}

function countStored(frame) {
  const { type, place, number } = open(frame);
  check('The type of an answer', type, ServerFrame.Acks);
  let count = 0;
  for (; place.position < frame.length; count++) {
    check('The failure bit', frame[place.position++] & AckFlag.Failed, 0);
    number();
    number();
  }
  return count;
}

/** Publishes to the topics in turn, as the peers' tools do, and returns the rate. */
export async function publishFrames({ url, key, topics, messages }) {
  // A mask of zeros, as the SDK sends on loopback and over TLS.
  const socket = new WebSocket(`${url.replace('http', 'ws')}/v1/ws`, { generateMask: (mask) => mask.fill(0) });
  await once(socket, 'open');
  socket.send(jsonFrame(ClientFrame.Hello, 0, { version: 1, credential: key, session: randomUUID() }));
  const [welcome] = await once(socket, 'message');
  const { keepUntil, limits } = JSON.parse(welcome.subarray(2));
  const window = Math.min(IN_FLIGHT / BATCH, limits.batches);
  let [sent, confirmed, stored] = [0, 0, 0];

  function fillWindow() {
    for (; sent - confirmed < window && sent * BATCH < messages; sent++) {
      const count = Math.min(BATCH, messages - sent * BATCH);
      const head = varints(ClientFrame.Publish, sent + 1, 0, confirmed, keepUntil, count);
      const frame = Buffer.concat([head, DRAFTS], head.length + count * DRAFT.length);
      for (let index = 0; index < count; index++) {
        let at = head.length + index * DRAFT.length + NAME.length;
        for (let rest = (sent * BATCH + index) % topics; rest > 0; rest = Math.floor(rest / 10))
          frame[at--] += rest % 10;
      }
      socket.send(frame);
    }
  }

  const startMs = performance.now();
  fillWindow();
  for await (const [frame] of on(socket, 'message', { close: ['close'] })) {
    stored += countStored(frame);
    confirmed++;
    if (stored >= messages) break;
    fillWindow();
  }
  const seconds = (performance.now() - startMs) / 1000;
  socket.terminate();
  check('Messages stored', stored, messages);
  return messages / seconds;
}
