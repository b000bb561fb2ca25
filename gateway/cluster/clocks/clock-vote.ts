/**
 * Whose clock is the cluster's. It is the one that most nodes agree with. Between equal numbers, as in a cluster of
 * two, it is the one that Kafka's agrees with, or else that of the node with the best `Standing`. Every node that sees
 * the same voters decides alike.
 */

export const MAX_SKEW_MS = 5000;

/** A node's times of day, each minus the comparing node's monotonic clock, so that readings can be compared later. */
export interface Times {
  believedMs: number;
  /** The system's time. It shows a large step ten minutes before the node would act on that step. */
  systemMs: number;
}

export interface Standing {
  /** Since the nodes began to disagree, its clock has been seen to agree with a broker's. */
  matchesBroker: boolean;
  /** It has been found to disagree, and has not agreed since. */
  outvoted: boolean;
  /** Its clock has stepped since all clocks last agreed. */
  stepped: boolean;
  /** The Kafka offset of its registration. The lower it is, the longer the node has been running. */
  registeredAt: number;
}

export interface Voter extends Times, Standing {
  id: string;
  /** How far off the times may be, because they took a while to arrive. */
  errorMs: number;
}

/** How far the one's clock is ahead of the other's, by whichever of their two times differ more. */
export function leadMs(one: Times, other: Times): number {
  const [believed, system] = [one.believedMs - other.believedMs, one.systemMs - other.systemMs];
  return Math.abs(believed) > Math.abs(system) ? believed : system;
}

/**
 * A slow answer is no evidence against a clock, so the error of each reading is allowed for. An outvoted node agrees
 * again only when it is well within the limit, so that it does not leave and rejoin over and over.
 */
export function agree(one: Voter, other: Voter): boolean {
  const limitMs = one.outvoted || other.outvoted ? 0.8 * MAX_SKEW_MS : MAX_SKEW_MS;
  return Math.abs(leadMs(one, other)) - one.errorMs - other.errorMs <= limitMs;
}

export function referenceAmong(voters: readonly Voter[]): Voter {
  const support = (voter: Voter): number => voters.filter((other) => agree(voter, other)).length;
  return voters.toSorted(
    (a, b) =>
      support(b) - support(a) ||
      Number(b.matchesBroker) - Number(a.matchesBroker) ||
      Number(a.outvoted) - Number(b.outvoted) ||
      Number(a.stepped) - Number(b.stepped) ||
      a.registeredAt - b.registeredAt ||
      (a.id < b.id ? -1 : 1),
  )[0];
}
