/** One attempt to fill a pull: with a single suspect if one is next, and otherwise from each partition in turn. */

import { originalOf } from '../../../storage/api/dead-letters.js';
import { ALL_TENANTS, Isolation, type Pulled } from '../../../storage/api/groups.js';
import type { Partition } from '../../../storage/api/partition.js';
import type { Party } from '../../scheduling/party.js';
import type { Scheduler } from '../../scheduling/scheduler.js';
import type { DeadLetters } from './dead-letters.js';
import type { Group } from './directory.js';
import { findHeld, nothingTaken, setAlone, type Taken } from './holdings.js';
import type { Worker } from './worker.js';

export interface PullAttemptRequest {
  /** Whose turns the pull uses. */
  party: Party;
  scheduler: Scheduler;
  group: Group;
  limit: number;
  maxBytes: number;
  /** Undefined over HTTP. */
  worker: Worker | undefined;
  /** The partition to ask first, if one has said that it has work. */
  first: number | undefined;
}

export class PullAttempt {
  readonly #partitions: readonly Partition[];
  readonly #letters: DeadLetters;
  readonly #request: PullAttemptRequest;
  readonly #taken: Taken;

  constructor(partitions: readonly Partition[], letters: DeadLetters, request: PullAttemptRequest) {
    this.#partitions = partitions;
    this.#letters = letters;
    this.#request = request;
    this.#taken = nothingTaken(request.group);
  }

  async run(): Promise<Taken> {
    const { group, worker } = this.#request;
    const taken = this.#taken;
    if (group.suspects.isNext(Isolation.OwnWorker)) {
      const take = (): Promise<Taken> => this.#takeSuspect(Isolation.OwnWorker);
      taken.turnedAway = !(await (worker ? worker.exclusive(take) : this.#oneAtATime(take)));
    }
    if (taken.messages.length === 0) {
      const take = (): Promise<Taken> => this.#takeShared();
      if (!(await (worker ? worker.shared(take) : take()))) taken.turnedAway = true;
    }
    // Over HTTP there is no connection, so each pull counts as a worker of its own.
    if (!worker && taken.only) setAlone(this.#partitions, taken.only, true);
    taken.more ||= !taken.turnedAway && group.suspects.anyDue;
    return taken;
  }

  /** HTTP pulls may all come from one process, so together they hold at most one suspect that needs its own worker. */
  async #oneAtATime(take: () => Promise<Taken>): Promise<Taken | undefined> {
    const { group } = this.#request;
    if (group.suspects.reserving) return undefined;
    group.suspects.reserving = true;
    try {
      return (await findHeld(this.#partitions, group, undefined)).length > 0 ? undefined : await take();
    } finally {
      group.suspects.reserving = false;
    }
  }

  async #takeShared(): Promise<Taken> {
    if (this.#request.group.suspects.isNext(Isolation.OwnPull)) await this.#takeSuspect(Isolation.OwnPull);
    if (this.#taken.messages.length === 0) await this.#takeOrdinary();
    return this.#taken;
  }

  async #takeSuspect(isolation: Isolation): Promise<Taken> {
    const { group, maxBytes } = this.#request;
    const taken = this.#taken;
    const index = group.suspects.takePartition(isolation);
    // An ordinary pull meets the partition's failure too, and reports it.
    if (index !== undefined) await this.#ask(index, 1, maxBytes, isolation).catch(() => {});
    taken.suspect = taken.messages.length > 0;
    if (taken.suspect) group.suspects.deliveredSuspect(taken.attempts[0]);
    return taken;
  }

  /** A failure counts only if no partition gave anything. */
  async #takeOrdinary(): Promise<void> {
    const { group, limit, first } = this.#request;
    const { messages } = this.#taken;
    const { length } = this.#partitions;
    let { maxBytes } = this.#request;
    let failure: { error: unknown } | undefined;
    const start = first ?? group.turn;
    const inShares = group.spec.tenant === ALL_TENANTS;
    const turns = Array.from({ length }, (_, step) => (start + step) % length);
    for (let step = 0; step < turns.length && messages.length < limit && maxBytes > 0; step++) {
      const index = turns[step];
      // Over all tenants, each partition first gets an equal share, so that one's backlog keeps no other's job waiting.
      const share = Math.ceil((limit - messages.length) / (inShares ? Math.max(length - step, 1) : 1));
      try {
        const pulled = await this.#ask(index, share, maxBytes, Isolation.None);
        if (inShares && step < length && pulled.messages.length === share) turns.push(index);
        if (messages.length > 0 && messages.length === pulled.messages.length) group.turn = (index + 1) % length;
        for (const message of pulled.messages) maxBytes -= message.recordBytes;
      } catch (error) {
        failure ??= { error };
      }
    }
    group.suspects.deliveredOrdinary(messages.length);
    if (failure && messages.length === 0 && !group.suspects.anyDue) throw failure.error;
  }

  async #ask(partition: number, limit: number, maxBytes: number, isolation: Isolation): Promise<Pulled> {
    const { party, scheduler, group, worker } = this.#request;
    const taken = this.#taken;
    // A token can give a group a costly filter, so the time that its pulls spend on filtering counts against it.
    const brief = party.subject !== undefined && group.spec.filter !== undefined;
    if (brief && taken.messages.length === 0) await scheduler.takeTurn(party);
    const request = { limit, maxBytes, holder: worker?.holder, isolation, brief };
    const pulled = await this.#partitions[partition].pullGroup(group.spec, request);
    const { messages, lease, attempts, filterMs = 0 } = pulled;
    if (brief) scheduler.countTime(party, filterMs);
    this.#letters.expect(group, partition, pulled);
    group.suspects.note(partition, pulled);
    taken.more ||= pulled.more;
    if (messages.length === 0) return pulled;
    for (const slot of pulled.redriven ?? []) messages[slot] = originalOf(messages[slot]);
    taken.messages.push(...messages);
    taken.attempts.push(...attempts);
    taken.handles.push(...group.handles.encrypt(partition, lease, messages.length));
    taken.only = taken.messages.length === 1 ? { group, partition, lease, slot: 0 } : undefined;
    return pulled;
  }
}
