/**
 * Tells the cluster that Kafka has lost records. Only a partition's holders can see that, and any other node would
 * build a copy without those records and serve it. A note in the control partition outlasts the node that wrote it.
 */
import type { Report } from '../api/failures.js';
import { explain } from '../api/kafka-errors.js';
import type { KafkaSettings } from '../api/kafka-settings.js';
import type { CopyPosition, Loss } from '../api/replication.js';
import { LOSS_PREFIX } from './replay.js';
import { retryAtStartup } from './setup.js';
import { StoreWatch } from './store-watch.js';
import { PhysicalTopic } from './topic.js';

interface Witness {
  kafka: KafkaSettings;
  storeId: string;
  node: string;
  /** The control partition, and how far this node has read it. */
  control: { index: number; position: CopyPosition };
  report: Report;
}

/** It never rejects. It makes its own way to the topic, because the node's is closed by now. */
export async function noteLoss(partition: number, { kafka, storeId, node, control, report }: Witness): Promise<void> {
  const watch = new StoreWatch(kafka, () => {});
  const topic = new PhysicalTopic(kafka, watch);
  const loss: Omit<Loss, 'seenBy'> = { partition, nodes: control.position.nodes.map(({ id }) => id) };
  watch.watch(storeId, control.index);
  try {
    await retryAtStartup(kafka, async () => {
      // Every node can see that the control partition has become shorter, and a note might hide that.
      if ((await topic.endOffset(control.index)) < control.position.offset) return;
      await topic.note(control.index, [[LOSS_PREFIX + node, loss]]);
    });
  } catch (error) {
    report('error', 'Could not tell the other nodes of the lost records. Stop them', { reason: explain(error) });
  } finally {
    topic.close();
    watch.close();
  }
}
