import { deserialize, serialize } from 'node:v8';
import { expect, test } from 'vitest';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { Draft, Format } from '../../../storage/api/message.js';
import { pack, unpack } from '../../../storage/partition/packing.js';

const cross = (value: unknown) => unpack(deserialize(serialize(pack(value))));

test('drafts cross the link with their fields, whatever their headers are called', () => {
  const headers = JSON.parse('{"__proto__": "a", "topicmux": "b"}');
  const drafts = [
    Draft.of('订单', Buffer.from('{}'), Format.Json, { headers }),
    Draft.of('b', Buffer.alloc(0), Format.Bytes),
  ];
  Object.assign(drafts[1], { hash: -5, refused: true });
  const show = ({ topic, payloadBytes, payloadStart, payloadEnd, format, hash, refused, options }: Draft) =>
    JSON.stringify([topic, payloadBytes.toString('hex', payloadStart, payloadEnd), format, hash, refused, options]);
  expect(cross({ drafts }).drafts.map(show)).toEqual(drafts.map(show));
});

test('errors keep their class and details, and numbers that JSON lacks are kept', () => {
  const [error, read] = cross([new TopicmuxError('offset_conflict', 'No.', { nextOffset: 3 }), { offset: Infinity }]);
  expect(error).toBeInstanceOf(TopicmuxError);
  expect([error.code, error.nextOffset, read]).toEqual(['offset_conflict', 3, { offset: Infinity }]);
});
