import fc from 'fast-check';
import { expect, test } from 'vitest';
import { assign } from '../../../storage/kafka/assignment.js';

const NODES = ['a', 'b', 'c', 'd', 'e', 'f'];

test('partitions are shared evenly, and a node that joins or leaves moves only what it must', () => {
  const changes = fc.array(fc.constantFrom(...NODES), { maxLength: 20 });
  const property = fc.property(fc.integer({ min: 2, max: 65 }), changes, (partitions, toggled) => {
    const group = new Set(['z']);
    let owners = assign([{ node: 'z', owns: [] }], partitions);
    for (const changed of toggled) {
      if (!group.delete(changed)) group.add(changed);
      const shareOf = (node: string, table: string[]) => [...table.keys()].filter((index) => table[index] === node);
      const next = assign(
        [...group].map((node) => ({ node, owns: shareOf(node, owners) })),
        partitions,
      );
      const sizes = [...group].map((node) => shareOf(node, next).length);
      expect(sizes.reduce((sum, size) => sum + size)).toBe(partitions);
      expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
      for (const [index, node] of next.entries())
        expect(node === owners[index] || [node, owners[index]].includes(changed)).toBe(true);
      owners = next;
    }
  });
  fc.assert(property, { seed: 7, numRuns: 200 });
});

test('a partition that two nodes think is theirs goes to one', () => {
  const members = ['a', 'b'].map((node) => ({ node, owns: [0, 1, 2, 3] }));
  expect(assign(members, 4).toSorted()).toEqual(['a', 'a', 'b', 'b']);
});

test('the control partition goes to a node that allows deletions, and stays there', () => {
  const strict = { node: 'a', owns: [0, 1, 2, 3], refusesDeletions: true };
  expect(assign([strict], 4)).toEqual(['a', 'a', 'a', 'a']);
  const owners = assign([strict, { node: 'b', owns: [] }], 4);
  expect(owners).toEqual(['a', 'b', 'a', 'b']);
  const settled = [
    { ...strict, owns: [0, 2] },
    { node: 'b', owns: [1, 3] },
  ];
  expect(assign(settled, 4)).toEqual(owners);
});
