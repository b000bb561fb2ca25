/** Following topics. It keeps only the newest messages and draws a few times a second, however fast they come. */
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Message } from '../../../sdk/index.js';
import { parseGeneration } from '../../../sdk/protocol/names.js';
import { type MessageRow, rowOf } from './parts/messages.js';
import { useRemovals } from './removals.js';
import { useSession } from './session.js';

const KEPT_MESSAGES = 100;
const DRAW_MS = 200;

interface Rank {
  timeMs: number;
  arrival: number;
}

/**
 * A backlog arrives partition by partition, so the last to arrive is not the newest, and times must decide. But an
 * import can give a message an old time of its own. So none ranks below one that is known to have been stored before
 * it: an earlier one of its partition, or any that had arrived when the tail last caught up.
 */
class Ranking {
  #arrivals = 0;
  #caughtUpMs = 0;
  readonly #partitionsMs = new Map<number, number>();

  rank({ generation, timestamp }: Message): Rank {
    const { partition } = parseGeneration(generation);
    const timeMs = Math.max(timestamp, this.#caughtUpMs, this.#partitionsMs.get(partition) ?? 0);
    this.#partitionsMs.set(partition, timeMs);
    return { timeMs, arrival: this.#arrivals++ };
  }

  caughtUp(): void {
    this.#caughtUpMs = Math.max(0, ...this.#partitionsMs.values());
  }
}

function newest<T extends Rank>(ranked: T[]): T[] {
  return ranked.sort((one, other) => other.timeMs - one.timeMs || other.arrival - one.arrival).slice(0, KEPT_MESSAGES);
}

export interface Tail {
  /** Newest first. */
  rows: MessageRow[];
  total: number;
  /** How many were taken off the screen because they are no longer stored. */
  removed: number;
  ready: boolean;
  /** Whether newer messages than these are on their way. */
  behind: boolean;
  /** Why it has stopped. */
  error: unknown;
  /** Why it is not known whether the rows are still stored. */
  checkError: unknown;
}

/** Only `paused` may change. */
export function useTail(topics: string[], filter: string | undefined, paused: boolean): Tail {
  const { client } = useSession();
  const [seen, setSeen] = useState({ rows: [] as (MessageRow & Rank)[], total: 0, removed: 0 });
  const [ready, setReady] = useState(false);
  const [behind, setBehind] = useState(false);
  const [error, setError] = useState<unknown>();
  const [ranking] = useState(() => new Ranking());
  /** Where a pause left off, so that resuming misses nothing. */
  const cursor = useRef<string | undefined>(undefined);
  const checked = useRemovals(seen.rows, (gone) =>
    setSeen((last) => {
      const rows = last.rows.filter((row) => !gone.includes(row));
      return { ...last, rows, removed: last.removed + last.rows.length - rows.length };
    }),
  );

  useEffect(() => {
    if (paused) return undefined;
    const subscription = client.subscribe(topics, { filter, cursor: cursor.current });
    let fresh: (Rank & { message: Message })[] = [];
    let arrived = 0;
    const draw = (): void => {
      setBehind(arrived > 0 && !subscription.upToDate);
      if (arrived === 0) return;
      const [rows, added] = [newest(fresh).map(({ message, ...rank }) => ({ ...rowOf(message), ...rank })), arrived];
      setSeen((last) => ({ ...last, rows: newest([...rows, ...last.rows]), total: last.total + added }));
      fresh = [];
      arrived = 0;
    };
    const follow = async (): Promise<void> => {
      await subscription.ready;
      setReady(true);
      for await (const message of subscription) {
        arrived++;
        if (fresh.push({ message, ...ranking.rank(message) }) === 2 * KEPT_MESSAGES) fresh = newest(fresh);
        if (subscription.upToDate) ranking.caughtUp();
      }
    };
    let stopped = false;
    follow().catch((failure: unknown) => stopped || setError(failure));
    const timer = setInterval(draw, DRAW_MS);
    return () => {
      stopped = true;
      clearInterval(timer);
      cursor.current = subscription.cursor ?? cursor.current;
      subscription.close();
      draw();
    };
  }, [client, paused]);

  return { ...seen, ready, behind, error, checkError: checked.error };
}
