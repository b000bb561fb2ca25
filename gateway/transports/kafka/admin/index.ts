/** The requests of Kafka's administrative clients and tools. */
import { type Broker, type Handler, handle } from '../handler.js';
import { DESCRIBE_CLUSTER } from '../wire/admin-apis.js';
import { configHandlers } from './configs.js';
import { groupAdminHandlers } from './groups.js';
import { topicAdminHandlers } from './topics.js';

export function adminHandlers(broker: Broker): Handler[] {
  return [
    ...topicAdminHandlers(broker),
    ...configHandlers(broker),
    ...groupAdminHandlers(broker),
    handle(DESCRIBE_CLUSTER, () => ({
      clusterId: broker.core.store.id,
      controllerId: broker.address().nodeId,
      brokers: broker.nodes(),
    })),
  ];
}
