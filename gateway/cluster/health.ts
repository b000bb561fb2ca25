/** This node's health, for `/readyz` and the metrics. Checks run in the background, so no answer waits for Kafka. */

import type { ClusterStats } from '../../sdk/protocol/stats.js';
import { sleep, systemClock } from '../../storage/api/clock.js';
import { explain } from '../../storage/api/kafka-errors.js';
import type { Log } from '../core/api/services.js';
import type { ClockCheck } from './clocks/clock-check.js';
import type { Reachability } from './links/reachability.js';
import { presentLag } from './nodes.js';
import type { Participation } from './ownership/participation.js';
import { MAX_CONTROL_LAG_MS } from './routing/local-node.js';
import { OWNER_TIMEOUT_MS } from './routing/route.js';
import type { Routing } from './routing/routing.js';

const CHECK_MS = 1000;
export const CATCHING_UP = 'This node is catching up with Kafka. Try again shortly, or another.';

interface Parts extends Pick<Routing, 'replication' | 'registration' | 'agreement' | 'membership' | 'closing'> {
  participation: Participation;
  clocks: ClockCheck;
  reachability: Reachability;
  log: Log;
}

export class Health {
  readonly #parts: Parts;
  #kafkaReachable = true;
  #loggedDifferences = '[]';

  constructor(parts: Parts) {
    this.#parts = parts;
    void this.#repeat(() => this.#askKafka());
    void this.#repeat(() => parts.clocks.check());
    void this.#repeat(() => this.#logDifferences());
  }

  /**
   * Why the node is not ready. A short outage of Kafka and a partition that is between two owners are no reason:
   * requests wait those out, and a load balancer must not drop every node at each handover.
   */
  get problem(): string | undefined {
    const { membership, participation, reachability } = this.#parts;
    const { clockProblem, lagMs, ownedAtMs } = participation;
    const known = this.#parts.replication.problem ?? participation.loss ?? clockProblem ?? reachability.problem;
    if (known) return known;
    if (lagMs >= MAX_CONTROL_LAG_MS) {
      if (!this.#kafkaReachable) return 'This node cannot reach Kafka. Its log has the cause.';
      if (lagMs === Infinity) return CATCHING_UP;
      return `This node is ${Math.round(lagMs / 1000)} s behind Kafka. Try again shortly, or another.`;
    }
    if (membership.members.length === 0) return 'This node is waiting to join its Kafka group. Try again shortly.';
    if (performance.now() - ownedAtMs < OWNER_TIMEOUT_MS) return undefined;
    return 'A partition has no owner in the Kafka group. Try again shortly.';
  }

  get stats(): ClusterStats {
    const { registration, participation, clocks, agreement } = this.#parts;
    return {
      node: registration.id,
      kafkaReachable: this.#kafkaReachable,
      kafkaLagMs: presentLag(participation.lagMs),
      clockSkewMs: clocks.skewMs,
      differingSettings: agreement.differences.map(({ flag }) => flag),
    };
  }

  async #repeat(check: () => void | Promise<void>): Promise<void> {
    const { closing } = this.#parts;
    for (; !closing.aborted; await sleep(systemClock, CHECK_MS, closing)) await check();
  }

  async #askKafka(): Promise<void> {
    const { replication, log, closing } = this.#parts;
    try {
      await replication.ping();
      if (!this.#kafkaReachable) log.info('Kafka answers again');
      this.#kafkaReachable = true;
    } catch (error) {
      if (this.#kafkaReachable && !closing.aborted) log.warn('Cannot reach Kafka', { reason: explain(error) });
      this.#kafkaReachable = false;
    }
  }

  #logDifferences(): void {
    const { registration, agreement, log } = this.#parts;
    const { differences } = agreement;
    const text = JSON.stringify(differences);
    // Until the node has registered, its own note still has the settings of its last run.
    if (!registration.holds || text === this.#loggedDifferences) return;
    this.#loggedDifferences = text;
    if (differences.length === 0) log.info('The nodes agree in their settings again');
    else
      log.warn(
        'Nodes differ in settings. Give them the same; until then, all use the safest value where there is one',
        { differences },
      );
  }
}
