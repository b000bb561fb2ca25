/** Expiring, deleting and erasing, and the statistics of the log that results. */
import type { PartitionDeletions, PartitionStats } from '../../api/partition.js';
import { stageIntents } from '../../erasure/deletion/intents.js';
import { wouldRemove } from '../read/deletion-preview.js';
import type { Host, Service } from '../service.js';

export function deletionCalls(host: Host): PartitionDeletions {
  return {
    expire: () => host.write(({ housekeeping }) => housekeeping.expire()),
    // A repeated intent is skipped, so this is as safe to try again as a read.
    apply: (intents) =>
      host.read(async (service) => {
        // A forgotten subject's token is revoked by now, but its earlier publishes may be waiting.
        for (const { tenant, target } of intents) if ('forgets' in target) await service.publisher.queue.passed(tenant);
        await service.housekeeping.beforeHiding(intents);
        await service.memberCleanup.carryOut(intents);
        service.signal.throwIfAborted();
        stageIntents(service, intents);
        await service.committer.flush();
        service.housekeeping.sweepSoon();
      }),
    erase: (deadlineMs) => host.read(({ eraser }) => eraser.erase(deadlineMs)),
    coverage: (intentIds) => host.read(({ coverage }) => intentIds.map((id) => coverage.totals(id))),
    forgetCoverage: (intentIds) =>
      host.write(({ committer, coverage }) => {
        for (const id of intentIds) coverage.forget(id);
        return committer.flush();
      }),
    wouldRemove: (...args) => host.read((service) => wouldRemove(service, ...args)),
    stats: () => host.read(statsOf),
  };
}

function statsOf({ log, state, committer, checkpointer, eraser, space, writable }: Service): PartitionStats {
  const { compactor } = eraser;
  return {
    refusing: writable ? (space.full ? 'storage_full' : undefined) : 'unavailable',
    sequence: log.sequence,
    topics: state.tallies.topics(),
    segments: log.segments.map((segment) => ({
      file: segment.name,
      bytes: segment.bytes,
      deadBytes: state.garbage.deadBytes(segment),
      sealed: segment !== log.active,
    })),
    progress: compactor.progress,
    counters: { ...committer.counters, ...compactor.counters, checkpoints: checkpointer.count },
  };
}
