import type { KafkaSettings } from '../../storage/api/kafka-settings.js';

export interface ClusterConfig {
  kafka: KafkaSettings;
  /** Where other nodes reach this one. Undefined means where it listens. */
  advertise: string | undefined;
  /** How many nodes hold a copy of each partition beside its owner. */
  standbys: number;
}
