/**
 * Which messages an export has sent, so that it does not send one again as an edit. A message is known by the offset of
 * its first version.
 *
 * Invariant: it never claims one that was not sent. To bound its memory it forgets the oldest, and so may deny one.
 */
/** It remembers at least so many runs of consecutive offsets, and at most twice that. Most topics are one run. */
const RUNS = 100_000;
/** Runs are kept by blocks of so many offsets, so that a search does not walk all of a topic's. */
const BLOCK = 2048;

function blockOf(topic: string, offset: number): string {
  return `${Math.floor(offset / BLOCK)} ${topic}`;
}

export class SentMessages {
  /** For each block: where a run starts, where it ends, where the next starts, and so on. */
  #newer = new Map<string, number[]>();
  #older = new Map<string, number[]>();
  #room = RUNS;

  add(topic: string, offset: number): void {
    const block = blockOf(topic, offset);
    const runs = this.#newer.get(block);
    if (runs?.at(-1) === offset) {
      runs[runs.length - 1]++;
      return;
    }
    if (runs) runs.push(offset, offset + 1);
    else this.#newer.set(block, [offset, offset + 1]);
    if (--this.#room > 0) return;
    this.#older = this.#newer;
    this.#newer = new Map();
    this.#room = RUNS;
  }

  has(topic: string, offset: number): boolean {
    const block = blockOf(topic, offset);
    return [this.#newer, this.#older].some((blocks) =>
      blocks.get(block)?.some((start, at, runs) => at % 2 === 0 && start <= offset && offset < runs[at + 1]),
    );
  }
}
