/** What the administrative requests share: each names many things, and each thing succeeds or fails alone. */
import type { Core } from '../../../core/api/core.js';
import { VIEWS } from '../../../core/control/facts.js';
import type { Operation } from '../../../core/operations/operation.js';
import { type Invocation, invokeOperation } from '../../../core/operations/run.js';
import { Code, errorCodeOf, explain, type Resource } from '../errors.js';
import type { RequestContext } from '../handler.js';

/** So many run together, and share their commits. */
const AT_ONCE = 64;

type Failure = ReturnType<typeof explain>;

const REPEATED: Failure = { errorCode: Code.INVALID_REQUEST, errorMessage: 'The request names it more than once.' };

/**
 * One answer for each item: what `identify` gives, with what `run` gives or with its failure. Items that `identify`
 * cannot tell apart are not run, and share one refusal.
 */
export async function answerEach<T, I extends object, R extends object>(
  { core, context, resource }: { core: Core; context: RequestContext; resource?: Resource },
  items: readonly T[],
  identify: (item: T) => I,
  run: (item: T) => Promise<R | undefined>,
): Promise<(I & Partial<R> & Partial<Failure>)[]> {
  const byIdentity = new Map<string, { item: T; repeated: boolean }>();
  for (const item of items) {
    const key = JSON.stringify(identify(item));
    byIdentity.set(key, { item, repeated: byIdentity.has(key) });
  }
  const refuse = (thrown: unknown): Failure => explain(context.trace, thrown, errorCodeOf(thrown, resource));
  const distinct = [...byIdentity.values()];
  const answers: (I & Partial<R> & Partial<Failure>)[] = [];
  for (let start = 0; start < distinct.length; start += AT_ONCE) {
    if (start > 0) await core.scheduler.takeTurn(context.caller);
    const step = distinct.slice(start, start + AT_ONCE).map(async ({ item, repeated }) => {
      const outcome = repeated ? REPEATED : await run(item).catch(refuse);
      return { ...identify(item), ...outcome } as (typeof answers)[number];
    });
    answers.push(...(await Promise.all(step)));
  }
  return answers;
}

export function isView({ store }: Core, { caller }: RequestContext, name: string): boolean {
  return VIEWS.get(store.control, caller.tenant.id, name) !== undefined;
}

/** Runs one of the core's operations, as HTTP would. */
export async function operate<Body>(
  core: Core,
  { caller, signal }: RequestContext,
  name: string,
  input: Pick<Invocation, 'params' | 'query' | 'body'>,
): Promise<{ body: Body }> {
  const operation = core.operations.find((each) => each.name === name) as Operation;
  const { body } = await invokeOperation(operation, { ...input, caller, signal }, core.scheduler);
  return { body: body as Body };
}
