/**
 * Decides which nodes hold each partition, and which of them owns it. The shares are even, and as little is copied as
 * that allows. The group's leader runs this whenever a node joins or leaves, or a copy has caught up.
 *
 * Invariant: a partition is given to a copy that has caught up, if there is one. A copy that has caught up is kept
 * until all that replace it have too.
 */
import { crc32 } from 'node:zlib';
import type { GroupTable, MemberSettings } from '../api/replication.js';
import { balance } from './balance.js';

/** What a node tells the group's leader. */
export interface Member extends MemberSettings {
  /** What the last table gave it, the control partition included. */
  owns: number[];
  /** The data partitions of which it has a copy that has caught up, and those of which it has one that has not. */
  ready: number[];
  building: number[];
  /** How far it has read each data partition. */
  offsets: number[];
}

/** What it costs to have a node hold a partition, by what it has of it. Each outweighs any sum of those before it. */
const COST = { owned: 0, ready: 2 ** 16, building: 2 ** 24, absent: 2 ** 32 };
/** Between nodes that are otherwise equal, the control partition's owner gets fewer data partitions. */
const CONTROL_LOAD = 0.5;

/** `partitions` counts those for data. A node that restarted may be in `reports` twice, until its old session ends. */
export function assign(reports: readonly Member[], partitions: number): GroupTable {
  const members = [...new Map(reports.map((member) => [member.node, member])).values()];
  members.sort((a, b) => (a.node < b.node ? -1 : 1));
  const indexes = Array.from({ length: partitions }, (_, index) => index);
  const staying = preferring(members, ({ draining }) => !draining);
  const control = controlOwner(members, partitions);
  const holders = chooseHolders(staying, indexes);
  const wanted = chooseOwners(staying, holders, control);
  const owners: Member[] = [];
  const leaving: Member[][] = [];
  for (const index of indexes) {
    const ready = members.filter((member) => member.ready.includes(index));
    const preferred = [
      wanted[index],
      ...members.filter(({ owns }) => owns.includes(index)),
      ...holders[index],
      ...ready,
    ];
    const [furthest] = builders([wanted[index], ...holders[index]], index);
    owners.push(preferred.find((member) => ready.includes(member)) ?? furthest ?? wanted[index]);
    const isReplaced = holders[index].every((member) => ready.includes(member));
    leaving.push(isReplaced ? [] : ready.filter((member) => !holders[index].includes(member)));
  }
  const ids = (list: Member[]): string[] => list.map(({ node }) => node);
  return {
    members: ids(members),
    assignment: ids([...owners, control]),
    holders: holders.map(ids),
    leaving: leaving.map(ids),
    rebuilding: indexes.filter((index) => !owners[index].ready.includes(index)),
  };
}

/** Those whose copy of the partition has yet to catch up, the furthest first. */
function builders(members: Member[], index: number): Member[] {
  return members.filter(({ building }) => building.includes(index)).sort((a, b) => b.offsets[index] - a.offsets[index]);
}

/** Those that are fit, or all if none is. */
function preferring(members: Member[], isFit: (member: Member) => boolean): Member[] {
  return members.some(isFit) ? members.filter(isFit) : members;
}

/** The control partition's owner carries out deletions, so it is a node that allows them, if one does. */
function controlOwner(members: Member[], control: number): Member {
  const deleters = preferring(members, ({ refusesDeletions }) => !refusesDeletions);
  const fit = preferring(deleters, ({ draining }) => !draining);
  return fit.find(({ owns }) => owns.includes(control)) ?? fit.toSorted((a, b) => a.owns.length - b.owns.length)[0];
}

function chooseHolders(members: Member[], indexes: number[]): Member[][] {
  const copies = 1 + Math.max(...members.map(({ standbys }) => standbys));
  if (copies >= members.length) return indexes.map(() => members);
  const costOf = (member: Member, index: number): number => {
    const { node, owns, ready, building } = member;
    // Ties are broken by a hash, so that a node's partitions have their other copies on many nodes.
    const tieBreak = Math.imul(crc32(`${node} ${index}`), 0x9e3779b1) >>> 24;
    if (ready.includes(index)) return tieBreak + (owns.includes(index) ? COST.owned : COST.ready);
    if (!building.includes(index)) return tieBreak + COST.absent;
    return tieBreak + COST.building * (1 + builders(members, index).indexOf(member));
  };
  const costs = indexes.map((index) => members.map((member) => costOf(member, index)));
  const idle = members.map(() => 0);
  return balance(costs, copies, idle).map((nodes) => nodes.map((node) => members[node]));
}

/** The owners once every holder has caught up. Each change of owner holds a partition's writes briefly. */
function chooseOwners(members: Member[], holders: Member[][], control: Member): Member[] {
  const costs = holders.map((holding, index) =>
    members.map((member) => (holding.includes(member) ? Number(!member.owns.includes(index)) : Infinity)),
  );
  const busy = members.map((member) => (member === control ? CONTROL_LOAD : 0));
  return balance(costs, 1, busy).map(([node]) => members[node]);
}
