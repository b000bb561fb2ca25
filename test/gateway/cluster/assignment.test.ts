import fc from 'fast-check';
import { expect, test } from 'vitest';
import { assign, type Member } from '../../../storage/kafka/assignment.js';

const NODES = ['a', 'b', 'c', 'd', 'e', 'f'];

function member(node: string, fields: Partial<Member> = {}): Member {
  const empty = { owns: [], ready: [], building: [], offsets: Array(32).fill(0) };
  return { node, refusesDeletions: false, standbys: 1, draining: false, ...empty, ...fields };
}

/** Nodes that follow each table, and of whose copies one catches up between two tables. */
class Model {
  members: Member[] = [];
  constructor(readonly partitions: number) {}

  /** Runs until nothing changes. Returns the copies that were begun, and how often a partition changed its owner. */
  settle() {
    const begun: string[] = [];
    let handovers = 0;
    for (let round = 0; round < 1000; round++) {
      const before = JSON.stringify(this.members);
      const table = assign(this.members, this.partitions);
      for (const [index, holders] of table.holders.entries()) {
        const ready = this.members.filter((each) => each.ready.includes(index)).map(({ node }) => node);
        const kept = [...holders, ...table.leaving[index]];
        const keptReady = ready.filter((node) => kept.includes(node)).length;
        if (keptReady < Math.min(ready.length, holders.length)) throw new Error(`A copy of ${index} goes too early`);
        if (ready.length > 0 && !ready.includes(table.assignment[index])) throw new Error(`${index} is unserved`);
        for (const each of this.members) {
          const { node } = each;
          if (each.owns.includes(index) && table.assignment[index] !== node) handovers++;
          if (!kept.includes(node)) each.ready = each.ready.filter((other) => other !== index);
          if (!kept.includes(node)) each.building = each.building.filter((other) => other !== index);
          if (!holders.includes(node) || [...each.ready, ...each.building].includes(index)) continue;
          each.building.push(index);
          begun.push(node);
        }
      }
      for (const each of this.members) {
        each.owns = [...table.assignment.keys()].filter((index) => table.assignment[index] === each.node);
        each.ready.push(...each.building.splice(0, 1));
      }
      if (JSON.stringify(this.members) === before) return { begun, handovers };
    }
    throw new Error('The table never comes to rest');
  }

  join(joining: Member) {
    this.members.push(joining);
    return this.settle();
  }

  leave(node: string) {
    this.members = this.members.filter((each) => each.node !== node);
    return this.settle();
  }
}

function expectEven(sizes: number[], total: number) {
  expect(sizes.reduce((sum, size) => sum + size)).toBe(total);
  expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
}

test('shares are even, no copy goes before its replacement is ready, and only a newcomer copies when it joins', () => {
  const changes = fc.array(fc.constantFrom(...NODES), { maxLength: 12 });
  const sizes = [fc.integer({ min: 1, max: 32 }), fc.integer({ min: 0, max: 2 })] as const;
  const property = fc.property(...sizes, changes, (partitions, standbys, toggled) => {
    const model = new Model(partitions);
    model.join(member('z', { standbys }));
    for (const node of toggled) {
      const leaving = model.members.find((each) => each.node === node);
      const { begun } = leaving ? model.leave(node) : model.join(member(node, { standbys }));
      const { members } = model;
      const copies = partitions * Math.min(members.length, standbys + 1);
      expectEven(
        members.map(({ ready }) => ready.length),
        copies,
      );
      const owned = members.map(({ owns }) => owns.filter((index) => index < partitions).length);
      expect(Math.max(...owned)).toBe(Math.ceil(partitions / members.length));
      if (!leaving) expect(begun).toEqual(members.at(-1).ready.map(() => node));
    }
  });
  fc.assert(property, { seed: 7, numRuns: 30 });
});

function fourNodes() {
  const model = new Model(16);
  for (const node of ['a', 'b', 'c']) model.join(member(node));
  return { model, ...model.join(member('d')) };
}

test('a fourth node takes half of 16 partitions and owns a quarter, and only its share is copied if it leaves', () => {
  const { model, begun, handovers } = fourNodes();
  expect(model.members.map(({ ready }) => ready.length)).toEqual([8, 8, 8, 8]);
  expect([begun.length, handovers]).toEqual([8, 4]);
  expect(model.leave('d').begun).toHaveLength(8);
});

test('a node that restarts gets the share that it has on disk, and the copies begun meanwhile are given up', () => {
  const { model } = fourNodes();
  const [away, ...others] = model.members;
  const { holders } = assign(others, 16);
  const meanwhile = others.map((each) => ({
    ...each,
    building: [...holders.keys()].filter((index) => holders[index].includes(each.node) && !each.ready.includes(index)),
  }));
  model.members = meanwhile;
  expect(model.join(member(away.node, { building: [...away.ready] })).begun).toEqual([]);
  expect(model.members.at(-1).ready.toSorted()).toEqual(away.ready.toSorted());
});

test('a node that drains serves until others have its share, and ends with nothing', () => {
  const { model } = fourNodes();
  const [first] = model.members;
  first.draining = true;
  expect(model.settle().begun).toHaveLength(8);
  expect(first).toMatchObject({ owns: [], ready: [], building: [] });
});

test('of copies that have yet to catch up, the furthest are kept, and the furthest of all gets the partition', () => {
  const members = [5, 900, 0, 1000].map((offset, at) => member(NODES[at], { building: [0], offsets: [offset] }));
  const { holders, assignment, rebuilding } = assign(members, 1);
  expect([holders, assignment[0], rebuilding]).toEqual([[['b', 'd']], 'd', [0]]);
});

test('a partition that two nodes think is theirs goes to one', () => {
  const members = ['a', 'b'].map((node) => member(node, { owns: [0, 1, 2, 3, 4], ready: [0, 1, 2, 3] }));
  expect(assign(members, 4).assignment.slice(0, 4).toSorted()).toEqual(['a', 'a', 'b', 'b']);
});

test('while nodes differ in their standbys, the highest number counts', () => {
  const members = [member('a', { standbys: 0 }), member('b', { standbys: 2 }), member('c'), member('d')];
  expect(assign(members, 4).holders.map(({ length }) => length)).toEqual([3, 3, 3, 3]);
});

test('the control partition goes to a node that allows deletions, and stays there', () => {
  const model = new Model(3);
  const controlOwner = () => model.members.find(({ owns }) => owns.includes(3)).node;
  model.join(member('a', { refusesDeletions: true }));
  expect(controlOwner()).toBe('a');
  model.join(member('c'));
  expect(controlOwner()).toBe('c');
  model.join(member('b'));
  expect(controlOwner()).toBe('c');
});
