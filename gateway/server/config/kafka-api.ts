/** Checks the rules between the settings of the listener for Kafka's clients. */
import { quote } from '../../../sdk/protocol/errors.js';
import { invalidRequest } from '../../core/api/errors.js';
import type { KafkaApiSettings } from '../../transports/kafka/handler.js';
import { ANY_ADDRESS } from './cluster.js';
import type { SettingName, ValueOf } from './settings.js';

export function resolveKafkaApi(
  get: <Name extends SettingName>(name: Name) => ValueOf<Name>,
  label: (name: SettingName) => string,
): KafkaApiSettings | undefined {
  const [port, advertise] = [get('kafkaApiPort'), get('kafkaApiAdvertise')];
  if (port === undefined) {
    if (!advertise) return undefined;
    throw invalidRequest(`${label('kafkaApiAdvertise')} has no effect without ${label('kafkaApiPort')}. Give both.`);
  }
  if (!advertise && ANY_ADDRESS.includes(get('host').trim())) {
    const remedy = `Give ${label('kafkaApiAdvertise')} the address at which they reach this gateway`;
    throw invalidRequest(`Kafka's clients cannot be told to connect to ${quote(get('host'))}. ${remedy}.`);
  }
  return {
    port,
    advertise,
    anyPartitions: get('kafkaApiAnyPartitions'),
    maxListedTopics: get('kafkaApiMaxListedTopics'),
  };
}
