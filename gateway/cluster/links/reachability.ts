/**
 * Whether the other nodes can link to this one at the address that it has registered. One that they cannot reach must
 * stay out of the group, or they could not use the partitions that it is given.
 *
 * Only a node that answers has a say, so one that is alone joins. The question ends with the first join: a link that
 * fails later may be the other node's fault.
 */
import { sleep, systemClock } from '../../../storage/api/clock.js';
import type { NodeAddress } from '../../../storage/api/replication.js';
import type { Log } from '../../core/api/services.js';
import type { GatewayCalls } from './calls.js';

const RETRY_MS = 500;
/** A shorter failure is not reported, since the node that was asked may only have been busy or stopping. */
const REPORT_AFTER_MS = 5000;

interface Parts {
  self: { readonly id: string };
  url: string;
  registered(): readonly NodeAddress[];
  link(node: NodeAddress): Promise<Pick<GatewayCalls, 'reaches'>>;
  log: Log;
}

export class Reachability {
  problem: string | undefined;
  readonly #parts: Parts;
  #passed = false;
  #firstFailedAtMs = Infinity;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Whether this node may join. It pauses before it says no, so it can be called in a loop. */
  async check(signal: AbortSignal): Promise<boolean> {
    const { url, log } = this.#parts;
    this.#passed ||= !(await this.#isCutOff());
    if (this.#passed) {
      this.problem = undefined;
      return true;
    }
    this.#firstFailedAtMs = Math.min(this.#firstFailedAtMs, performance.now());
    if (!this.problem && performance.now() - this.#firstFailedAtMs >= REPORT_AFTER_MS) {
      this.problem = `The other nodes cannot reach this one at ${url}. Check its --advertise and --host, and their logs.`;
      log.error(this.problem);
    }
    await sleep(systemClock, RETRY_MS, signal);
    return false;
  }

  /** True if some node answers, and none says yes. */
  async #isCutOff(): Promise<boolean> {
    const { self, registered, link } = this.#parts;
    let refused = false;
    const ask = async (node: NodeAddress): Promise<boolean> => {
      if (await (await link(node)).reaches(self.id)) return false;
      refused = true;
      throw new Error('Not reached');
    };
    const others = registered().filter(({ id }) => id !== self.id);
    return Promise.any(others.map(ask)).catch(() => refused);
  }
}
