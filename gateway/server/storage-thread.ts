/** What each thread of `--threads` runs: storage, with the gateway's scheduler and its filters for groups. */
import { servePartitions } from '../../storage/store/threads/serve.js';
import { storedFilter } from '../core/filter/filter.js';
import { Scheduler } from '../scheduling/scheduler.js';

await servePartitions({ compileFilter: storedFilter, createScheduler: (clock) => new Scheduler(clock) });
