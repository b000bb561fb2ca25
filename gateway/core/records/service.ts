import type { Records } from '../api/records.js';
import type { Services } from '../api/services.js';
import { type ProduceParts, Producing } from './produce.js';
import { TimeSearch } from './times.js';

export function openRecords(parts: ProduceParts & Pick<Services, 'scheduler'>): Records {
  const producing = new Producing(parts);
  const times = new TimeSearch(parts);
  return {
    newProducerId: (caller) => producing.newProducerId(caller),
    produce: (caller, batches) => producing.produce(caller, batches),
    refused: (caller, topic, producer) => producing.refused(caller, topic, producer),
    offsetAtTime: (caller, topic, timeMs, signal) => times.find(caller, topic, timeMs, signal),
  };
}
