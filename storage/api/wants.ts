/** What the reader of a partition's stream asks for, as data, so that it can cross to another thread or node. */

export type Want =
  /** The tenant's events. Its other wants count only beside this one. */
  | readonly [kind: 'tenant', tenant: number]
  /** The messages of a name or pattern. Only a stream from another node leaves out those that nobody asked for. */
  | readonly [kind: 'topics', tenant: number, pattern: string]
  /** A subject is in audiences, and its membership events are given, only while it is wanted as a reader. */
  | readonly [kind: 'reader', tenant: number, subjectHash: string];

export type WantChange = readonly [want: Want, wanted: boolean];

/** A reader's wants, kept to tell a thread that restarts or a partition's next owner. */
export class Wants {
  readonly #wants = new Map<string, Want>();

  /** Returns whether that changed anything. */
  set(want: Want, wanted: boolean): boolean {
    const { size } = this.#wants;
    if (wanted) this.#wants.set(want.join(' '), want);
    else this.#wants.delete(want.join(' '));
    return this.#wants.size !== size;
  }

  /** It also visits those that are added meanwhile. */
  all(): Iterable<Want> {
    return this.#wants.values();
  }
}
