/** What the main thread and a thread of partitions ask of each other. */
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { LostEnd, Report } from '../../api/failures.js';
import type { Partition, PartitionEvent, PublishBatch, PublishResults } from '../../api/partition.js';
import type { AskForTurn, RoomHolder } from '../../api/quota-turns.js';
import type { RuleChange, TopicSettings } from '../../api/rules.js';
import type { StoreSettings } from '../../api/settings.js';
import type { Want } from '../../api/wants.js';
import type { Manifest } from '../../log/manifest.js';

/** The methods that cross as they are: all that `Partition` has, now or later, but for these. */
export type ForwardedMethod = Exclude<keyof Partition, 'index' | 'watch' | 'publish'>;

/** The compiler refuses this if one of them is not asynchronous. */
export type Forwarded = Asynchronous<Pick<Partition, ForwardedMethod>>;
type Asynchronous<T extends Record<keyof T, (...args: never[]) => Promise<unknown>>> = T;

/** What the main thread alone finds out. It sends it again before the first call after it has changed. */
export interface Conditions {
  diskFull: boolean;
  /** The time of day that the gateway believes, less `machineMs`. */
  clockOffsetMs: number;
  /** Whether `Rules.started` has resolved. */
  started: boolean;
}

/** A thread's `workerData`. It opens its partitions before it takes any call. */
export interface ThreadSetup {
  folder: string;
  manifest: Manifest;
  settings: StoreSettings;
  indexes: number[];
  reserved: TopicSettings;
  rules: RuleChange[];
  conditions: Conditions;
}

/** An error's class and fields do not survive a clone, and the message at a failed start depends on them. */
export type OpenFailure =
  | { lostEnd: LostEnd['loss'] }
  | { refusal: TopicmuxError }
  | { system: Pick<NodeJS.ErrnoException, 'name' | 'message' | 'stack' | 'code' | 'syscall'> };

export interface ThreadCalls extends RoomHolder {
  forward(index: number, method: ForwardedMethod, ...args: unknown[]): Promise<unknown>;
  publish(index: number, batch: PublishBatch): Promise<PublishResults>;
  openGate(index: number): void;
  /** It is answered once all earlier calls have been started. */
  ping(): void;
  setConditions(conditions: Conditions): void;
  changeRule(change: RuleChange): void;

  openStream(stream: number, index: number): void;
  want(stream: number, want: Want, wanted: boolean): void;
  readingMembers(stream: number, tenant: number, topic: string): Promise<string[]>;
  closeStream(stream: number): void;

  close(): Promise<void>;
}

export interface MainCalls {
  opened(methods: ForwardedMethod[]): void;
  failedToOpen(failure: OpenFailure): void;
  /** The partition refuses publishes until `openGate`: see `PublishGate`. */
  publishFailed(index: number, error: unknown): void;
  event(stream: number, event: PartitionEvent): void;
  report: Report;
  checkLogTime(timeMs: number): void;
  syncFailed(): void;
  /** The disk's room and the rate of compaction are the whole store's. */
  wrote(bytes: number): void;
  exhausted(): Promise<void>;
  pace(bytes: number, maxWaitMs: number, signal: AbortSignal): Promise<void>;
  askForTurn: AskForTurn;
}
