/**
 * Bounds what sockets can make the gateway hold and do by sending.
 *
 * Invariant: a socket is read only while its own backlog is small, and each gets a bounded share of one turn of the
 * event loop. Frames that are still arriving fit one budget between them: past it, the tenant that has
 * the most of them loses the socket with its largest.
 */
import type { WebSocket } from 'ws';
import { MAX_OPEN_BATCHES } from './publishes.js';

const MIB = 2 ** 20;
/** Of batches that wait for their sync. Over the total, a socket is left one batch at a time. */
const SOCKET_HELD_BYTES = 16 * MIB;
const TOTAL_HELD_BYTES = 96 * MIB;
/** A client that asks and does not read is not listened to either. */
const UNREAD_ANSWER_BYTES = 4 * MIB;
const ARRIVING_BYTES = 128 * MIB;
const FRAMES_IN_A_TURN = 512;
const BYTES_IN_A_TURN = 128 * 1024;

/** What all sockets share. */
export class IntakeTotals {
  heldBytes = 0;
  arrivingBytes = 0;
  readonly arriving = new Set<Intake>();
  readonly maxArrivingBytes: number;

  constructor(frameBytes: number) {
    this.maxArrivingBytes = Math.max(ARRIVING_BYTES, 4 * frameBytes);
  }
}

export class Intake {
  readonly #socket: WebSocket;
  readonly #tenant: number;
  readonly #totals: IntakeTotals;
  readonly #unreadBytes: () => number;
  #heldBytes = 0;
  #heldBatches = 0;
  #arrivingBytes = 0;
  /** How much of its share of a turn the socket has used, from 0 to 1. */
  #used = 0;
  #released = false;

  constructor(socket: WebSocket, tenant: number, totals: IntakeTotals, unreadBytes: () => number) {
    this.#tenant = tenant;
    this.#socket = socket;
    this.#totals = totals;
    this.#unreadBytes = unreadBytes;
  }

  /** Whether the socket is quiet only because the gateway is still working on what it sent. */
  get busy(): boolean {
    return this.#heldBatches > 0;
  }

  /** Call it before `ws` sees the bytes, so that a frame which they complete takes them off again. */
  arrived(bytes: number): void {
    this.#use(bytes / BYTES_IN_A_TURN);
    this.#setArriving(this.#arrivingBytes + bytes);
    const { arriving, arrivingBytes, maxArrivingBytes } = this.#totals;
    if (arrivingBytes <= maxArrivingBytes) return;
    const byTenant = new Map<number, number>();
    for (const each of arriving) byTenant.set(each.#tenant, (byTenant.get(each.#tenant) ?? 0) + each.#arrivingBytes);
    const [tenant] = [...byTenant].reduce((most, each) => (each[1] > most[1] ? each : most));
    const largest = [...arriving]
      .filter((each) => each.#tenant === tenant)
      .reduce((most, each) => (each.#arrivingBytes > most.#arrivingBytes ? each : most));
    largest.release();
    largest.#socket.terminate();
  }

  /** Counts a complete frame. A control frame of the WebSocket can come in the middle of another, and frees nothing. */
  framed(isMessage: boolean): void {
    if (isMessage) this.#setArriving(0);
    this.#use(1 / FRAMES_IN_A_TURN);
    this.review();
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
      this.#heldBatches > MAX_OPEN_BATCHES ||
      this.#heldBytes > (this.#totals.heldBytes > TOTAL_HELD_BYTES ? 0 : SOCKET_HELD_BYTES) ||
      this.#unreadBytes() > UNREAD_ANSWER_BYTES;
    if (full === this.#socket.isPaused) return;
    if (full) this.#socket.pause();
    else this.#socket.resume();
  }

  release(): void {
    this.#setArriving(0);
    this.#released = true;
  }

  #use(share: number): void {
    if (this.#used >= 1) return;
    this.#used += share;
    if (this.#used < 1) return;
    this.review();
    setImmediate(() => {
      this.#used = 0;
      this.review();
    });
  }

  #setArriving(bytes: number): void {
    if (this.#released) return;
    this.#totals.arrivingBytes += bytes - this.#arrivingBytes;
    this.#arrivingBytes = bytes;
    if (bytes > 0) this.#totals.arriving.add(this);
    else this.#totals.arriving.delete(this);
  }
}
