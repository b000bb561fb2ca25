/**
 * Limits the memory and time that clients can use up by sending frames.
 *
 * Invariant: a socket is read only while its backlog is small, and only for a bounded share of each event-loop turn.
 * Frames sent with a token wait for its subject's turn. Unhandled frames share one memory budget, and a subject that
 * takes over half of it loses the socket. When the budget is full, the socket that holds the most is
 * dropped, chosen from the tenant and then the party that hold the most.
 */

import type { WebSocket } from 'ws';
import { type Party, partyName, SUBJECT_SHARE, TOKENS_SHARE } from '../../scheduling/party.js';
import type { Scheduler } from '../../scheduling/scheduler.js';
import { Tally } from '../../scheduling/tally.js';
import { MAX_OPEN_BATCHES } from './publishes.js';

const MIB = 2 ** 20;
/** Limits on batches that wait for their sync. While the total is exceeded, each socket gets one batch at a time. */
const SOCKET_HELD_BYTES = 16 * MIB;
const TOTAL_HELD_BYTES = 96 * MIB;
/** The gateway stops reading from a client that has left this many bytes of answers unread. */
const UNREAD_ANSWER_BYTES = 4 * MIB;
const ARRIVING_BYTES = 128 * MIB;
/** The memory that a waiting frame takes in addition to its own bytes. */
const FRAME_OVERHEAD_BYTES = 128;
const FRAMES_IN_A_TURN = 512;
const BYTES_IN_A_TURN = 128 * 1024;

/** The counts and limits that all sockets share. */
export class IntakeTotals {
  heldBytes = 0;
  readonly arrivingBytes = new Tally();
  readonly arriving = new Set<Intake>();
  readonly maxArrivingBytes: number;
  readonly maxSubjectBytes: number;

  constructor(
    frameBytes: number,
    readonly scheduler: Scheduler,
  ) {
    this.maxArrivingBytes = Math.max(ARRIVING_BYTES, 4 * frameBytes);
    this.maxSubjectBytes = SUBJECT_SHARE * TOKENS_SHARE * this.maxArrivingBytes;
  }
}

export interface Receiver {
  /** What has been sent to the client and has not left yet. */
  unreadBytes(): number;
  receive(frame: Buffer, isBinary: boolean): void;
}

export class Intake {
  readonly #socket: WebSocket;
  readonly #party: Party;
  readonly #totals: IntakeTotals;
  readonly #receiver: Receiver;
  #heldBytes = 0;
  #heldBatches = 0;
  /** The bytes received so far of a frame that is not complete yet. */
  #partialBytes = 0;
  /** Frames that wait for their turn. The socket is paused meanwhile, so they all come from one read. */
  #waiting: { frame: Buffer; isBinary: boolean }[] = [];
  #waitingBytes = 0;
  /** The sum of `#partialBytes` and `#waitingBytes`, as last reported to `#totals`. */
  #countedBytes = 0;
  #arrivedAtMs = 0;
  /** How much of its share of a turn the socket has used, from 0 to 1. */
  #used = 0;
  #discarding = false;
  #released = false;
  #onClosed: (() => void) | undefined;

  constructor(socket: WebSocket, party: Party, totals: IntakeTotals, receiver: Receiver) {
    this.#party = party;
    this.#socket = socket;
    this.#totals = totals;
    this.#receiver = receiver;
  }

  /** Whether the socket is quiet only because the gateway is still working on what it sent. */
  get busy(): boolean {
    return this.#heldBatches > 0 || this.#waiting.length > 0;
  }

  /** Call it before `ws` sees the bytes: if they complete a frame, `message` then resets the count. */
  arrived(bytes: number): void {
    this.#arrivedAtMs = performance.now();
    this.#use(bytes / BYTES_IN_A_TURN);
    this.#partialBytes += bytes;
    this.#recount();
    const { arrivingBytes, maxArrivingBytes, maxSubjectBytes } = this.#totals;
    if (arrivingBytes.of(this.#party).subject > maxSubjectBytes) this.#drop();
    else if (arrivingBytes.total > maxArrivingBytes) this.#greediest().#drop();
  }

  /** Counts a frame against this turn. It frees no bytes, since a control frame can interrupt another frame. */
  framed(): void {
    this.#use(1 / FRAMES_IN_A_TURN);
    this.review();
  }

  message(frame: Buffer, isBinary: boolean): void {
    const waits = this.#party.subject !== undefined && !this.#discarding;
    this.#partialBytes = 0;
    if (waits) {
      // `ws` has just joined and unmasked this large frame, so charge that time to the sender.
      if (frame.length > BYTES_IN_A_TURN)
        this.#totals.scheduler.countTime(this.#party, performance.now() - this.#arrivedAtMs);
      this.#waitingBytes += frame.length + FRAME_OVERHEAD_BYTES;
      if (this.#waiting.push({ frame, isBinary }) === 1) void this.#receiveInTurns();
    }
    this.#recount();
    this.framed();
    if (!waits && !this.#discarding) this.#receiver.receive(frame, isBinary);
  }

  held(bytes: number, batches: number): void {
    this.#heldBytes += bytes;
    this.#heldBatches += batches;
    this.#totals.heldBytes += bytes;
    this.review();
  }

  review(): void {
    const full =
      this.#used >= 1 ||
      this.#waiting.length > 0 ||
      this.#heldBatches > MAX_OPEN_BATCHES ||
      this.#heldBytes > (this.#totals.heldBytes > TOTAL_HELD_BYTES ? 0 : SOCKET_HELD_BYTES) ||
      this.#receiver.unreadBytes() > UNREAD_ANSWER_BYTES;
    if (full === this.#socket.isPaused) return;
    if (full) this.#socket.pause();
    else this.#socket.resume();
  }

  /** Drops the frames that wait, and all later ones. */
  discard(): void {
    this.#discarding = true;
    this.#stopWaiting();
  }

  /** Call it when the socket has closed. `onClosed` runs once the frames that came before have been received. */
  close(onClosed: () => void): void {
    this.#partialBytes = 0;
    this.#onClosed = onClosed;
    if (this.#waiting.length === 0) this.#stopWaiting();
  }

  async #receiveInTurns(): Promise<void> {
    const waiting = this.#waiting;
    for (const [index, { frame, isBinary }] of waiting.entries()) {
      if (index === 0 || this.#totals.scheduler.turnIsOver()) await this.#totals.scheduler.takeTurn(this.#party);
      if (this.#discarding) return;
      this.#receiver.receive(frame, isBinary);
    }
    this.#stopWaiting();
  }

  #stopWaiting(): void {
    const onClosed = this.#onClosed;
    this.#onClosed = undefined;
    this.#waiting.length = 0;
    this.#waitingBytes = 0;
    this.#recount();
    this.review();
    onClosed?.();
  }

  #greediest(): Intake {
    const groupings = [
      (each: Intake): unknown => each.#party.tenant.id,
      (each: Intake): unknown => partyName(each.#party),
      (each: Intake): unknown => each,
    ];
    let candidates = [...this.#totals.arriving];
    for (const groupOf of groupings) {
      const bytes = new Map<unknown, number>();
      for (const each of candidates) bytes.set(groupOf(each), (bytes.get(groupOf(each)) ?? 0) + each.#countedBytes);
      const [group] = [...bytes].reduce((most, each) => (each[1] > most[1] ? each : most));
      candidates = candidates.filter((each) => groupOf(each) === group);
    }
    return candidates[0];
  }

  #drop(): void {
    this.#released = true;
    this.discard();
    this.#socket.terminate();
  }

  #use(share: number): void {
    if (this.#used >= 1) return;
    this.#used += share;
    if (this.#used < 1) return;
    this.review();
    void this.#totals.scheduler.nextIntake().then(() => {
      this.#used = 0;
      this.review();
    });
  }

  #recount(): void {
    const bytes = this.#released ? 0 : this.#partialBytes + this.#waitingBytes;
    this.#totals.arrivingBytes.count(this.#party, bytes - this.#countedBytes);
    this.#countedBytes = bytes;
    if (bytes > 0) this.#totals.arriving.add(this);
    else this.#totals.arriving.delete(this);
  }
}
