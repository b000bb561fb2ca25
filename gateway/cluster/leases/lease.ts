/**
 * This node's *lease*: the time for which it may judge credentials by its own copy of the control partition, without
 * asking Kafka. The control partition's owner grants it, and `lease-holders.ts` is that side.
 *
 * Invariant: once `confirm` lets a caller go on, the copy has every change that any node had answered before the call.
 * A lease is counted from before it was asked for, so it ends here sooner than its grantor thinks, whatever paused.
 */
import { Deadline, sleep, systemClock } from '../../../storage/api/clock.js';
import type { PartitionCopy } from '../../../storage/api/replication.js';
import type { Operation } from '../../core/operations/operation.js';
import type { Lane } from '../links/calls.js';

export const LEASE_MS = 1500;
const RENEW_MS = LEASE_MS / 3;

type ControlCopy = Pick<PartitionCopy, 'has' | 'reach' | 'current'>;

export class Lease {
  readonly #control: ControlCopy;
  /** The monotonic clock may stand still while a machine is suspended, so the time of day can end a lease too. */
  #end: Deadline | undefined;

  constructor(control: ControlCopy) {
    this.#control = control;
  }

  /** Undefined while the lease is held. Without one it asks Kafka, and rejects if that does not answer. */
  confirm(): Promise<void> | undefined {
    const held = this.#end !== undefined && this.#end.leftMs > 0 && this.#control.has(0);
    return held ? undefined : this.#control.current();
  }

  /** Renews the lease until the signal aborts. `ask` resolves with the offset that the copy must reach first. */
  async keep(ask: () => Promise<number>, signal: AbortSignal): Promise<void> {
    for (; !signal.aborted; await sleep(systemClock, RENEW_MS, signal)) {
      const end = new Deadline(systemClock, systemClock.now() + LEASE_MS);
      try {
        await this.#control.reach(await ask());
        this.#end = end;
      } catch {
        // The lease runs out, and `confirm` asks Kafka until there is an owner that answers.
      }
    }
  }

  /** A socket authenticates only once, so each of its requests must find out whether its credential still works. */
  guardOperation(operation: Operation): Operation {
    if (operation.access === 'metrics') return operation;
    return {
      ...operation,
      run: async (request) => {
        await this.confirm();
        request.caller.assertValid();
        return operation.run(request);
      },
    };
  }

  /** Holds batches back, in order, until the copy is confirmed. Their owner then knows of each revocation too. */
  guardLane(send: Lane): Lane {
    let last: Promise<unknown> | undefined;
    return (batch) => {
      const confirming = this.confirm();
      if (!confirming && !last) return send(batch);
      const turn = Promise.all([last, confirming]).then(() => {});
      last = turn;
      return turn.then(() => {
        if (last === turn) last = undefined;
        return send(batch);
      });
    };
  }
}
