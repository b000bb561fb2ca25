import type { CheckpointReader } from '../catalog/checkpoint-reader.js';
import type { Log } from '../log/log.js';
import type { State } from '../state/state.js';
import type { CatalogMerger } from './catalog-merger.js';
import type { CheckpointSchedule } from './checkpoint-schedule.js';
import type { Checkpointer } from './checkpointer.js';
import type { Committer } from './committer.js';
import type { StoreContext } from './context.js';
import type { FlowControl } from './flow-control.js';
import type { Journal } from './journal.js';
import type { Tasks } from './tasks.js';
import type { Upstream } from './upstream.js';

/** The parts of one open log, beside those that it shares with the rest of the store. */
export interface EngineParts extends StoreContext {
  log: Log;
  state: State;
  saved: CheckpointReader;
  journal: Journal;
  committer: Committer;
  checkpointer: Checkpointer;
  checkpoints: CheckpointSchedule;
  catalogMerger: CatalogMerger;
  flow: FlowControl;
  tasks: Tasks;
  /** Aborts when the engine fails or closes. */
  signal: AbortSignal;
  /** False after a failed sync, when the engine serves only reads. */
  writable: boolean;
  upstream: Upstream | undefined;
}

/** Code that is built on an engine names the parts that it uses, and can reach no others. */
export type Uses<Name extends keyof EngineParts> = Pick<EngineParts, Name>;
