/**
 * Moves the scans of the loaded groups over all tenants while no worker pulls. Otherwise a backlog that came while all
 * workers were busy would lie between the next pull and every other tenant's job.
 */
import type { BackgroundTask } from '../../api/background-task.js';
import { ALL_TENANTS } from '../../api/groups.js';
import type { Uses } from '../../engine/parts.js';
import { type ScanParts, TenantScan } from './tenant-scan.js';

type Parts = ScanParts & Uses<'tasks' | 'clock'>;

/** A worker that is waiting gets there first, and leaves nothing to do. */
const DELAY_MS = 20;

export function scanAhead(parts: Parts): void {
  const { tasks, arrivals, clock, flow } = parts;
  const task: BackgroundTask = tasks.leaderTask('Scanning for groups over all tenants', async () => {
    let more = false;
    for (const group of arrivals.of(ALL_TENANTS)) {
      if (group.caughtUp) continue;
      await flow.pause();
      const { position } = group.progress;
      // The next pull meets a failure again, and reports it.
      await group.inTurn(() => new TenantScan(parts, group).advance(1)).catch(() => {});
      group.wake();
      more ||= group.progress.position > position && !group.caughtUp;
    }
    return more ? 0 : Infinity;
  });
  arrivals.on('work', (group) => group.acrossTenants && task.wakeAt(clock.now() + DELAY_MS));
}
