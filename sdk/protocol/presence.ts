/** Signals and presence, as the gateway and its clients both see them. */
import { TopicmuxError } from './errors.js';

/** The largest payload of a signal, and the largest `data` of a subject that is present. */
export const MAX_SIGNAL_BYTES = 4096;

export function signalTooLarge(): TopicmuxError {
  return new TopicmuxError('too_large', 'A signal, or the data of a presence, holds at most 4KiB. Send less.');
}

export interface Present<Data = unknown> {
  subject: string;
  /** Absent if the subject gave none. */
  data?: Data;
}

export interface PresenceList {
  count: number;
  present: Present[];
  next: string | null;
}

/** The body of a Presence frame: what has changed since the one before. */
export interface PresencePage {
  /** A whole list starts here, and replaces what the client knew. */
  reset: boolean;
  /** Another frame follows at once. */
  more: boolean;
  /** Subjects that have come, or whose data has changed. */
  present: Present[];
  left: string[];
}
