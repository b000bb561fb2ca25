/**
 * Repairs a store whose log has lost its end, so that the gateway can start unattended. What was cut off is gone
 * either way; the repair keeps its offsets, sequences and deletions from being forgotten with it.
 */

import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { REPAIR_REMEDY, type Report } from '../api/failures.js';
import type { Disk } from '../platform/disk.js';
import { losesRecords, OPEN_END } from './inspect-log.js';
import type { MendOptions } from './mend.js';
import { repair } from './repair.js';
import type { Findings } from './verify.js';

export async function repairLostEnd(
  folder: string,
  disk: Disk,
  report: Report,
  skipLostNumbers: MendOptions['skipLostNumbers'],
): Promise<void> {
  const review = async ({ logs }: Findings): Promise<void> => {
    const harms = logs.flatMap((each) => each.harms).filter(losesRecords);
    // A missing file may be put back, and damaged bytes kept, so dropping those is the operator's choice.
    const other = harms.find(({ kind, before }) => kind !== 'cut' || before !== OPEN_END);
    if (other)
      throw new TopicmuxError(
        'data_corrupt',
        `A log has lost its end, and ${other.file} is damaged too. ${REPAIR_REMEDY}`,
      );
    for (const { file, after } of harms) report('error', 'Repairing a log that has lost its end', { file, after });
  };
  const mended = await repair(folder, { disk, progress() {}, skipLostNumbers, keep: undefined, review });
  const dropped = mended?.dropped ?? [];
  const messages = dropped.reduce((sum, hit) => sum + hit.messages, 0);
  if (messages > 0) report('error', 'Acknowledged messages are lost', { messages, topics: dropped.length });
}
