/**
 * Doing what the user asked for.
 *
 * Invariant: a change is sent while the user waits for it, or never. The SDK would keep a request until the gateway is
 * back, and a request that is in a stalled socket cannot be taken back. So a change leaves only after the gateway has
 * just answered, and is given up when the connection is lost. Until it leaves, it can be cancelled.
 */
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Client } from '../../../sdk/index.js';
import { isAllowed } from './session.js';

/** One press of a button. */
export interface Attempt {
  /** Aborts when the attempt is given up. Pass it to every request. */
  signal: AbortSignal;
  /** Every change to the gateway's data goes through this, with `client` as the one that it uses. */
  send<T>(client: Client, change: () => Promise<T>): Promise<T>;
  /** For what must be read before the change. It is given up in the same way, and can be cancelled throughout. */
  ask<T>(client: Client, read: () => Promise<T>): Promise<T>;
}

export interface Action {
  phase: 'idle' | 'preparing' | 'sent';
  error: unknown;
  /** Does nothing while an earlier attempt runs. */
  start(run: (attempt: Attempt) => Promise<unknown>): void;
  /** Returns false if it is too late, because the change has been sent. */
  cancel(): boolean;
}

interface Options {
  /** Shown until the first attempt. */
  problem?: unknown;
  /** Whether a change that has been sent is still awaited after its view has gone, to lead the user to its result. */
  outlastsView?: boolean;
}

/** The SDK repeats a request that is refused for its rate, and this bounds for how long. */
const ANSWER_TIMEOUT_MS = 30_000;
const NOT_SENT = 'The gateway is not answering, so nothing was sent. Try again when it is back.';
const NO_ANSWER =
  'The gateway did not confirm this, so it may or may not have taken effect. It will not be sent again.';

export function useAction({ problem, outlastsView }: Options = {}): Action {
  const [phase, setPhase] = useState<Action['phase']>('idle');
  const [error, setError] = useState(problem);
  /** This is a ref, because state changes too late for a second event to see it. */
  const running = useRef<{ controller: AbortController; sent: boolean } | undefined>(undefined);

  const start = async (run: (attempt: Attempt) => Promise<unknown>): Promise<void> => {
    if (running.current) return;
    const current = { controller: new AbortController(), sent: false };
    const { signal } = current.controller;
    const giveUp = (): void => current.controller.abort(new Error(current.sent ? NO_ANSWER : NOT_SENT));
    const ask = async <T>(client: Client, read: () => Promise<T>): Promise<T> => {
      if (client.state !== 'connected') giveUp();
      const stopWatching = client.onStateChange(giveUp);
      const timer = setTimeout(giveUp, ANSWER_TIMEOUT_MS);
      try {
        return await read();
      } finally {
        stopWatching();
        clearTimeout(timer);
      }
    };
    const send = <T>(client: Client, change: () => Promise<T>): Promise<T> =>
      ask(client, async () => {
        // Any cheap request would do, and a refusal is an answer too.
        await isAllowed(client.policies.list({ limit: 1, signal }));
        signal.throwIfAborted();
        current.sent = true;
        setPhase('sent');
        return change();
      });
    running.current = current;
    setPhase('preparing');
    setError(undefined);
    try {
      await run({ signal, send, ask });
    } catch (failure) {
      setError(failure);
    } finally {
      running.current = undefined;
      setPhase('idle');
    }
  };

  const cancel = (): boolean => {
    if (running.current?.sent) return false;
    running.current?.controller.abort();
    return true;
  };
  // A layout effect runs at once, so nothing can be sent after the view has gone.
  useLayoutEffect(() => () => void (outlastsView ? cancel() : running.current?.controller.abort()), []);
  return { phase, error, start, cancel };
}
