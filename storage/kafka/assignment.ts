/** Shares the partitions out evenly, and moves as few as that allows: each move holds a partition's writes briefly. */

export interface Member {
  node: string;
  owns: number[];
  refusesDeletions?: boolean;
}

/** The node for each partition. A node that restarted may be in `members` twice, until its old session ends. */
export function assign(members: readonly Member[], partitions: number): string[] {
  const owners = new Array<string | undefined>(partitions).fill(undefined);
  const shares = new Map(members.map(({ node }) => [node, [] as number[]]));
  for (const { node, owns } of members) {
    for (const partition of owns) {
      if (partition >= partitions || owners[partition] !== undefined) continue;
      owners[partition] = node;
      shares.get(node)?.push(partition);
    }
  }
  const largestFirst = [...shares].sort(([, a], [, b]) => b.length - a.length);
  const due = (rank: number): number => Math.ceil((partitions - rank) / largestFirst.length);
  const free = [...owners.keys()].filter((partition) => owners[partition] === undefined);
  // A node gives up its lowest partitions first, so the control partition, which is the highest, moves least.
  for (const [rank, [, share]] of largestFirst.entries())
    free.push(...share.splice(0, Math.max(0, share.length - due(rank))));
  for (const [rank, [node, share]] of largestFirst.entries()) {
    for (const partition of free.splice(0, due(rank) - share.length)) owners[partition] = node;
  }
  return withControlAtDeleter(owners as string[], members);
}

/** The control partition's owner carries out deletions, so it trades places with a node that allows them, if one does. */
function withControlAtDeleter(owners: string[], members: readonly Member[]): string[] {
  const control = owners.length - 1;
  const deleters = members.filter(({ refusesDeletions }) => !refusesDeletions).map(({ node }) => node);
  if (deleters.length === 0 || deleters.includes(owners[control])) return owners;
  const traded = owners.map((node, index) => (index === owners.indexOf(deleters[0]) ? owners[control] : node));
  return traded.with(control, deleters[0]);
}
