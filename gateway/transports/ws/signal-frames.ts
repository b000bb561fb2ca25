/** Signal frames. All of a signal's readers get the same object, so it is encoded once. */
import { Writer } from '../../../sdk/protocol/bytes.js';
import { writeFields } from '../../../sdk/protocol/fields.js';
import { ServerFrame, SIGNAL_TYPES, startFrame } from '../../../sdk/protocol/frames.js';
import { Format } from '../../../storage/api/message.js';
import type { Signal } from '../../core/api/signal.js';

const encoded = new WeakMap<Signal, Uint8Array>();

export function signalFrame(id: number, signal: Signal): Uint8Array {
  const body = encoded.get(signal) ?? encode(signal);
  encoded.set(signal, body);
  return Buffer.concat([startFrame(ServerFrame.Signal, id).view(), body]);
}

function encode(signal: Signal): Uint8Array {
  const sent = signal.type === 'signal' ? signal : undefined;
  const writer = new Writer().byte(SIGNAL_TYPES.indexOf(signal.type)).text(signal.topic);
  writeFields(writer.byte(sent?.format ?? Format.Bytes), sent);
  return writer.bytes(sent?.payload ?? new Uint8Array()).view();
}
