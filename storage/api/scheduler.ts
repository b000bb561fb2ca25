/** How storage shares the event loop with the program that opened it. */
import { nextTurn } from './clock.js';

/** How long one slice of a read may take. */
export const READ_SLICE_MS = 2;

export interface StorageScheduler {
  /** Runs one slice of a read when it is the tenant's turn. */
  read<T>(tenant: number, slice: () => T): Promise<T>;
  /** Resolves when background work may run its next slice, which should take no more than a millisecond. */
  backgroundTurn(): Promise<void>;
}

/** For a program that serves nobody else, such as an offline command. */
export const unsharedScheduler: StorageScheduler = {
  read: (_tenant, slice) => nextTurn().then(slice),
  backgroundTurn: nextTurn,
};
