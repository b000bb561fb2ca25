/** Checks erasure by searching the disk for markers. */
import type { FakeDisk } from './fake-disk.js';
import type { Model } from './histories.js';
import { demand } from './violation.js';

const MARKER = /<[a-z]\d+>/g;

/** The markers that one partition has been sent. */
export class Markers {
  readonly #folder: string;
  /** Counts the requests, and holds the last one that had each marker. */
  #requests = 0;
  readonly #lastSent = new Map<string, number>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  sent(request: string) {
    this.#requests++;
    for (const marker of request.match(MARKER) ?? []) this.#lastSent.set(marker, this.#requests);
  }

  /** Returns the check that whatever no state holds now is in no file, unless it has been sent again meanwhile. */
  condemn(states: Model<unknown>[]) {
    const kept = new Set(states.flatMap((state) => state.fingerprint().match(MARKER) ?? []));
    const requests = this.#requests;
    return (disk: FakeDisk) => {
      for (const [path, bytes] of disk.possibleContents()) {
        for (const marker of (path.includes(this.#folder) && bytes.toString('latin1').match(MARKER)) || []) {
          const erased = !kept.has(marker) && (this.#lastSent.get(marker) ?? Infinity) <= requests;
          demand(!erased, () => `${marker} should have been erased, but is in ${path}`);
        }
      }
    };
  }
}
