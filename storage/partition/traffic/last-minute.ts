/** Counts messages and bytes by period, and forgets the periods that are over a minute old. */
import type { Traffic } from '../../../sdk/protocol/traffic.js';
import { EARLIER_PERIODS, noTraffic } from '../../api/traffic.js';

export class LastMinute {
  #period = 0;
  #messages = 0;
  #bytes = 0;
  /** The period, messages and bytes of each earlier period that had any, oldest first. */
  #earlier: number[] | undefined;

  add(period: number, messages: number, bytes: number): void {
    if (period !== this.#period) this.#begin(period);
    this.#messages += messages;
    this.#bytes += bytes;
  }

  total(now: number): Traffic {
    const total = isRecent(this.#period, now) ? { messages: this.#messages, bytes: this.#bytes } : noTraffic();
    const earlier = this.#earlier ?? [];
    for (let at = 0; at < earlier.length; at += 3) {
      if (!isRecent(earlier[at], now)) continue;
      total.messages += earlier[at + 1];
      total.bytes += earlier[at + 2];
    }
    return total;
  }

  #begin(period: number): void {
    if (this.#messages > 0) {
      const all = (this.#earlier ?? []).concat(this.#period, this.#messages, this.#bytes);
      // If the clock has stepped back, this drops the periods that now lie ahead.
      const isKept = (counted: number): boolean => counted !== period && isRecent(counted, period);
      this.#earlier = all.filter((_, at) => isKept(all[at - (at % 3)]));
    }
    this.#period = period;
    this.#messages = 0;
    this.#bytes = 0;
  }
}

function isRecent(period: number, now: number): boolean {
  return period <= now && period >= now - EARLIER_PERIODS;
}
