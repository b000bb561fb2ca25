/** What the offline commands use. They work on a data folder that no gateway has open, or on a backup. */
export { refuseUnfinished } from '../log/markers.js';
export { nodeDisk } from '../platform/disk.js';
export { parseFactKey } from '../state/fact-keys.js';
export { backUp } from './backup.js';
export { REBUILD_REMEDY } from './folder.js';
export type { TopicHit } from './hits.js';
export { type Harm, losesRecords, OPEN_END } from './inspect-log.js';
export type { Mended } from './mend-state.js';
export type { LaterFacts } from './old-folder.js';
export { type RecoveryPlan, recover } from './recover.js';
export { repair } from './repair.js';
export { type OldFolder, type RestoredStore, restore } from './restore.js';
export { type Findings, isIntact, type LogFindings, verify } from './verify.js';
