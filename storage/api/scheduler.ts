/** How storage shares the event loop with the program that opened it. */
import { nextTurn } from './clock.js';

/** How long one slice of a read may take. */
export const READ_SLICE_MS = 2;

export interface StorageScheduler {
  /** Runs one slice of a read when it is the tenant's turn. */
  read<T>(tenant: number, slice: () => T): Promise<T>;
  /** How long the slice that is running should take, if it can be cut short cheaply. */
  readonly readSliceMs: number;
  /** Tells of a publish, which long slices would delay. */
  noteWrite(): void;
  /** Resolves when background work may run its next slice, which should take no more than a millisecond. */
  backgroundTurn(): Promise<void>;
  /** Until `caughtUp` resolves, takes no more from whoever is making the present call, or from anyone who floods. */
  holdBack(caughtUp: Promise<void>): void;
}

/** For a program that serves nobody else, such as an offline command. */
export const unsharedScheduler: StorageScheduler = {
  read: (_tenant, slice) => nextTurn().then(slice),
  readSliceMs: READ_SLICE_MS,
  noteWrite() {},
  backgroundTurn: nextTurn,
  holdBack() {},
};
