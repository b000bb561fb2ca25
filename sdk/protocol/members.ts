/** The JSON of the operations on memberships and subjects. */
import type { ErrorBody } from './errors.js';

export interface SubjectTopic {
  subject: string;
  topic: string;
}

export interface MemberOptions {
  /** Whether the subject may publish. True unless given. */
  publish?: boolean;
  /** False shows the subject only the messages that come later. True unless given. */
  history?: boolean;
}

export type MembershipInfo = SubjectTopic & Required<MemberOptions>;

export interface MembershipChanges {
  add?: (SubjectTopic & MemberOptions)[];
  remove?: SubjectTopic[];
}

export interface MembershipResults {
  /** Those of `add`, and then those of `remove`. `removed` is false if the subject was no member. */
  results: (MembershipInfo | (SubjectTopic & { removed: boolean }) | { error: ErrorBody })[];
  failed: number;
}

export interface Member {
  subject: string;
  publish: boolean;
  /** With `withHistory`: false if the subject sees only the messages since it joined. */
  history?: boolean;
}

/** A message as the HTTP API shows it: with `data` for JSON and text, and otherwise `dataBase64`. */
export interface LastMessage {
  topic: string;
  generation: string;
  offset: number;
  timestamp: number;
  headers: Record<string, string>;
  contentType: string;
  key?: string;
  keyBase64?: string;
  id?: string;
  publisher?: string;
  final?: boolean;
  replaces?: number;
  original?: number;
  data?: unknown;
  dataBase64?: string;
}

export interface InboxTopic {
  topic: string;
  publish: boolean;
  /** The last offset that the subject has read, or null if it has marked none. */
  readThrough: number | null;
  /** The messages after the mark that are still there, are not corrections, and come from someone else. At most 100. */
  unread: number;
  lastMessage: LastMessage | null;
}
