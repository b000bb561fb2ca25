/**
 * Which ids an export has written. A topic may hold one id twice, a dedupe window apart, but an import comes all at
 * once and would store only the first. So an export marks the later messages with `dedupe: false`.
 *
 * Invariant: a repeat is always recognised. Memory is bounded by a series of Bloom filters, whose only mistake is to
 * take a new id for a repeat. That message is marked needlessly, and an import stores it with its id all the same.
 */
const FIRST_BITS = 2 ** 18;
/** 16 MiB. Once that is full, mistakes grow from a few in a million to one in a thousand at ten million ids. */
const MOST_BITS = 2 ** 27;
const GROWTH = 8;
const BITS_PER_ID = 32;
const PROBES = 12;

export class ExportedIds {
  readonly #filters: Uint8Array[] = [];
  /** How many more ids the newest filter takes. */
  #room = 0;

  /** Notes a message's id, and says whether it may have come before. */
  repeats(topic: string, publisher: string | undefined, id: string | undefined): boolean {
    if (id === undefined) return false;
    const probes = probesOf(JSON.stringify([topic, publisher, id]));
    const holds = (filter: Uint8Array): boolean =>
      probes.every((probe) => filter[(probe >>> 3) % filter.length] & (1 << (probe & 7)));
    if (this.#filters.some(holds)) return true;

    const bits = FIRST_BITS * GROWTH ** this.#filters.length;
    if (this.#room <= 0 && bits <= MOST_BITS) {
      this.#filters.push(new Uint8Array(bits / 8));
      this.#room = bits / BITS_PER_ID;
    }
    this.#room--;
    const newest = this.#filters[this.#filters.length - 1];
    for (const probe of probes) newest[(probe >>> 3) % newest.length] |= 1 << (probe & 7);
    return false;
  }
}

function probesOf(text: string): number[] {
  let start = 1;
  let stride = 2;
  for (let at = 0; at < text.length; at++) {
    start = scramble(start ^ text.charCodeAt(at));
    stride = scramble(stride + start);
  }
  const probes: number[] = [];
  for (let probe = 0; probe < PROBES; probe++) probes.push(scramble(start + probe * (stride | 1)));
  return probes;
}

function scramble(value: number): number {
  const half = Math.imul(value ^ (value >>> 16), 0x9e3779b1);
  const whole = Math.imul(half ^ (half >>> 15), 0x85ebca6b);
  return whole ^ (whole >>> 16);
}
