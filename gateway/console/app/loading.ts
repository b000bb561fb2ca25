/**
 * Fetching for a view.
 *
 * Invariant: a view has one request open at a time, and never shows the answer to a question that it no longer asks.
 */
import { useEffect, useMemo, useState } from 'preact/hooks';
import { TopicmuxError } from '../../../sdk/index.js';
import { PAGING, setPaging, useRoute } from './route.js';

export interface Loaded<T> {
  /** Kept while a refresh runs, and dropped when it fails. */
  data?: T;
  error?: unknown;
  reload(): void;
}

export interface Page<Row> {
  rows: Row[];
  next: string | null;
}

export interface Paged<Row> extends Loaded<Page<Row>> {
  /** From 1. */
  number: number;
  /** Each is undefined at its end of the listing. */
  previous: (() => void) | undefined;
  next: (() => void) | undefined;
}

/** Loads again when any of `inputs` changes, and `refreshMs` after each answer. */
export function useLoad<T>(
  load: (signal: AbortSignal) => Promise<T>,
  inputs: unknown[],
  refreshMs?: number,
): Loaded<T> {
  const question = useMemo(() => ({}), inputs);
  const [round, setRound] = useState(0);
  const [answer, setAnswer] = useState<{ question: object; data?: T; error?: unknown }>();
  useEffect(() => {
    const controller = new AbortController();
    let timer: number | undefined;
    const run = async (): Promise<void> => {
      const outcome = await load(controller.signal).then(
        (data) => ({ data }),
        (error: unknown) => ({ error }),
      );
      if (controller.signal.aborted) return;
      setAnswer({ question, ...outcome });
      if (refreshMs !== undefined) timer = setTimeout(run, refreshMs);
    };
    void run();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [question, round, refreshMs]);
  const { data, error } = answer?.question === question ? answer : { data: undefined, error: undefined };
  return { data, error, reload: () => setRound((last) => last + 1) };
}

/**
 * One page of a listing at a time, so that its length does not matter. The address keeps the way to that page, and
 * `setParams` forgets it. If a view has several listings, give each a `name`.
 */
export function usePages<Row>(
  load: (query: { after: string | undefined; signal: AbortSignal }) => Promise<Page<Row>>,
  inputs: unknown[],
  refreshMs?: number,
  name?: string,
): Paged<Row> {
  const param = name === undefined ? PAGING : `${PAGING}.${name}`;
  const afters = useRoute().params.getAll(param);
  const loadFilled = async (signal: AbortSignal): Promise<Page<Row>> => {
    let page = await load({ after: afters.at(-1), signal });
    // The API may give an empty page before the end.
    while (page.rows.length === 0 && page.next !== null) page = await load({ after: page.next, signal });
    return page;
  };
  const loaded = useLoad(loadFilled, [...inputs, afters.at(-1)], refreshMs);
  const next = loaded.data?.next;
  return {
    ...loaded,
    number: afters.length + 1,
    previous: afters.length > 0 ? () => setPaging(param, afters.slice(0, -1)) : undefined,
    next: next ? () => setPaging(param, [...afters, next]) : undefined,
  };
}

/** For something that was listed, and may have been deleted since. */
export function unlessMissing<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch((error: unknown) => {
    if (error instanceof TopicmuxError && ['not_found', 'topic_not_found'].includes(error.code)) return undefined;
    throw error;
  });
}
