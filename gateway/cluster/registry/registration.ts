/**
 * This node's id, and its note in the control partition. Erasure waits for each id that has a note.
 *
 * Invariant: no two folders keep one id. A copy of a folder's files has another fingerprint. A clone of its disk has
 * the same, but each start puts a new random *run* in the folder and then in the note, so only one of the two can go on
 * from the run that the note has. Whichever folder finds that it is not that one takes a new id.
 */

import { randomBytes } from 'node:crypto';
import type { NodeFacts, RegisteredNode, Replication } from '../../../storage/api/replication.js';
import type { Log } from '../../core/api/services.js';
import type { Agreement } from './agreement.js';

/** Stands for the run of a note in format 1. */
const NO_RUN = '';

function randomId(): string {
  return randomBytes(6).toString('hex');
}

export type Addresses = Pick<RegisteredNode, 'url' | 'kafkaApi'>;

interface Parts {
  replication: Replication;
  agreement: Agreement;
  log: Log;
  /** The run of the process that answers at a note's address under its id, if one does. */
  runAt(node: RegisteredNode): Promise<string | undefined>;
}

export class Registration {
  readonly run = randomId();
  /** The offset of this run's first note. The lower it is, the longer the node has been running. */
  offset = Infinity;
  /** Whether an admin has asked this run to hand its share to the other nodes. */
  draining = false;
  readonly #parts: Parts;
  #facts: NodeFacts;
  /** No note can have this id yet. */
  #isNew: boolean;
  #following = false;

  constructor(parts: Parts) {
    const { replication } = parts;
    const saved = replication.nodeFile.read();
    const fingerprint = replication.nodeFile.fingerprint();
    this.#parts = parts;
    this.#facts = saved ?? { id: replication.nodeId, folder: fingerprint, runs: [NO_RUN] };
    this.#isNew = !saved && replication.control.position.offset === 0;
    if (this.#facts.folder !== fingerprint) this.#takeNewId();
  }

  get id(): string {
    return this.#facts.id;
  }

  get facts(): Readonly<NodeFacts> {
    return this.#facts;
  }

  /** False before `register`, and again if the node has been retired or another folder has registered under its id. */
  get holds(): boolean {
    return this.#note?.run === this.run;
  }

  async remember(changes: Partial<NodeFacts>): Promise<void> {
    await this.#parts.replication.nodeFile.write({ ...this.#facts, ...changes });
    this.#facts = { ...this.#facts, ...changes };
  }

  /** Call it outside the group, since the id may change. It is safe to call again after a failure. */
  async register({ url, kafkaApi }: Addresses, signal: AbortSignal): Promise<void> {
    const { replication, agreement } = this.#parts;
    // A new node registers before it copies anything. Any other must first see the note that its own will replace.
    if (!this.#isNew) {
      await this.#readNotes(signal);
      if (await this.#isTaken(url)) this.#takeNewId();
    }
    const note = this.#note;
    await this.remember({
      runs: note ? [note.run ?? NO_RUN, this.run] : [this.run],
      mustPurge: this.#facts.mustPurge || (!note && !this.#isNew),
    });
    const offset = await replication.writeNote(this.id, { url, kafkaApi, run: this.run, settings: agreement.own });
    this.offset = Math.min(this.offset, offset);
    agreement.follow(() => replication.control.position.nodes);
    this.#isNew = false;
    await this.#readNotes(signal);
  }

  get #note(): RegisteredNode | undefined {
    return this.#parts.replication.control.position.nodes.find(({ id }) => id === this.id);
  }

  #readNotes(signal: AbortSignal): Promise<void> {
    const { control } = this.#parts.replication;
    if (!this.#following) control.follow();
    this.#following = true;
    return control.current(signal);
  }

  async #isTaken(url: string): Promise<boolean> {
    const note = this.#note;
    if (!note || note.run === this.run) return false;
    if (this.offset < Infinity || !this.#facts.runs.includes(note.run ?? NO_RUN)) return true;
    // A disk that was cloned under a running node has that node's run.
    const running = note.url === url ? undefined : await this.#parts.runAt(note);
    return running !== undefined && running !== this.run;
  }

  #takeNewId(): void {
    const { replication, log } = this.#parts;
    const formerId = this.id;
    this.#facts = {
      ...this.#facts,
      id: randomId(),
      folder: replication.nodeFile.fingerprint(),
      runs: [],
      mustPurge: true,
    };
    this.#isNew = true;
    const message =
      "This folder is a copy of another node's, so it becomes a node of its own. If the other folder is gone, retire its node";
    log.warn(message, { node: this.id, copyOf: formerId });
  }
}
