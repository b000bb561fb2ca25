/** The store has done something that the model does not allow. */
export class Violation extends Error {
  override readonly name = 'Violation';
}

export function demand(condition: unknown, describe: () => string): asserts condition {
  if (!condition) throw new Violation(describe());
}

/** For plain data whose members are in the same order. */
export function demandEqual(actual: unknown, expected: unknown, what: string) {
  if (actual === expected) return;
  const [got, wanted] = [JSON.stringify(actual), JSON.stringify(expected)];
  demand(got === wanted, () => `${what}: expected ${wanted}, got ${got}`);
}
