/** The last five minutes of `/v1/stats`, for the charts. The gateway keeps no history, so this begins at sign-in. */
import { useRef } from 'preact/hooks';
import type { Stats } from '../../../sdk/index.js';
import { type Loaded, useLoad } from './loading.js';
import { useSession } from './session.js';

export interface Sample {
  atMs: number;
  liveBytes: number;
  deadBytes: number;
  /** Each second since the sample before. Null for the first, and across a restart. */
  published: number | null;
  delivered: number | null;
  appendedBytes: number | null;
}

export interface History {
  stats: Stats;
  samples: Sample[];
}

const SAMPLE_MS = 1000;
const WINDOW_MS = 300_000;

function extend(history: History | undefined, stats: Stats): History {
  const before = history?.stats;
  const rate = (name: keyof Stats['totals']): number | null =>
    before?.startedAt === stats.startedAt && stats.at > before.at
      ? (1000 * Math.max(0, stats.totals[name] - before.totals[name])) / (stats.at - before.at)
      : null;
  const sample: Sample = {
    atMs: stats.at,
    liveBytes: stats.bytes - stats.deadBytes,
    deadBytes: stats.deadBytes,
    published: rate('published'),
    delivered: rate('delivered'),
    appendedBytes: rate('bytesAppended'),
  };
  const kept = history?.samples.filter(({ atMs }) => atMs > stats.at - WINDOW_MS && atMs < stats.at) ?? [];
  return { stats, samples: [...kept, sample] };
}

export function useHistory(): Loaded<History> {
  const { client, role } = useSession();
  const history = useRef<History | undefined>(undefined);
  const load = async (signal: AbortSignal): Promise<History> => {
    history.current = extend(history.current, await client.stats.get({ signal }));
    return history.current;
  };
  // A tenant's key cannot read the figures, and asking would count as a refusal.
  return useLoad(role === 'tenant' ? () => new Promise<History>(() => {}) : load, [client], SAMPLE_MS);
}
