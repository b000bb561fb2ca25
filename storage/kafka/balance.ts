/**
 * Gives each partition to a number of nodes, as evenly as can be, and among the even ways at the least cost.
 *
 * This is a minimum-cost flow. Places are filled one at a time, each by the cheapest chain of moves: a node takes the
 * place, and may pass one of its partitions to a second node, which may pass one to a third. After each chain, the
 * places filled so far are filled in the best way.
 */

/** One more partition on a node outweighs any sum of costs. */
const LOAD_COST = 2 ** 40;

interface Move {
  partition: number;
  /** Undefined for the place that is being filled. */
  from: number | undefined;
}

/**
 * `costs[partition][node]` is a whole number up to 2^33, or Infinity where the node may not have the partition. Each
 * partition needs `places` nodes that may. `busy` is what each node has to do already, in partitions.
 */
export function balance(costs: number[][], places: number, busy: number[]): number[][] {
  const shares = busy.map(() => new Set<number>());
  for (const partition of costs.keys()) {
    for (let place = 0; place < places; place++) {
      const { totals, moves } = cheapestChains(costs, shares, partition);
      const withLoad = totals.map((total, node) => total + (busy[node] + shares[node].size) * LOAD_COST);
      for (let node: number | undefined = withLoad.indexOf(Math.min(...withLoad)); node !== undefined; ) {
        const move: Move = moves[node];
        shares[node].add(move.partition);
        if (move.from !== undefined) shares[move.from].delete(move.partition);
        node = move.from;
      }
    }
  }
  return costs.map((_, partition) => [...shares.keys()].filter((node) => shares[node].has(partition)));
}

/** For each node, the cost and the last move of the cheapest chain that ends there, by Bellman and Ford's method. */
function cheapestChains(costs: number[][], shares: Set<number>[], added: number): { totals: number[]; moves: Move[] } {
  const totals = shares.map((share, node) => (share.has(added) ? Infinity : costs[added][node]));
  const moves = shares.map((): Move => ({ partition: added, from: undefined }));
  const changed = new Set(shares.keys());
  for (const from of changed) {
    changed.delete(from);
    for (const partition of shares[from]) {
      for (let to = 0; to < shares.length; to++) {
        const total = totals[from] - costs[partition][from] + costs[partition][to];
        if (total >= totals[to] || shares[to].has(partition)) continue;
        totals[to] = total;
        moves[to] = { partition, from };
        changed.add(to);
      }
    }
  }
  return { totals, moves };
}
