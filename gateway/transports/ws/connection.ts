/**
 * An authenticated socket: it routes frames, and owns the credential.
 *
 * Invariant: Goodbye is sent only after everything that had an effect has been answered, so a client may send the
 * rest again elsewhere. When that cannot be done in time, the socket is dropped without one.
 */
import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { malformed, Reader } from '../../../sdk/protocol/bytes.js';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import {
  ClientFrame,
  PROTOCOL_VERSION,
  type Renewed,
  ServerFrame,
  startFrame,
  type Welcome,
} from '../../../sdk/protocol/frames.js';
import type { Caller } from '../../core/api/caller.js';
import type { Core } from '../../core/api/core.js';
import { drainingError, toTopicmuxError } from '../../core/api/errors.js';
import { RequestTrace } from '../../core/api/request-trace.js';
import type { Registration } from '../../core/connections/registry.js';
import { checkBody } from '../../core/operations/schema-check.js';
import { RenewBody } from './bodies.js';
import { sayGoodbye } from './goodbye.js';
import type { AcceptedHello } from './handshake.js';
import { Intake, type IntakeTotals } from './intake.js';
import { Outlet } from './outlet.js';
import type { Peer } from './peer.js';
import { SocketPresences } from './presences.js';
import { MAX_OPEN_BATCHES, Publishes } from './publishes.js';
import { Pulls } from './pulls.js';
import { MAX_OPEN_REQUESTS, SocketRequests } from './requests.js';
import { SocketSubscriptions } from './subscriptions.js';

const MAX_JSON_BYTES = 2 ** 20;
/** A silent socket is pinged after the first number of heartbeats, and dropped after the second. */
const PING_AFTER_BEATS = 2;
const DROP_AFTER_BEATS = 5;

/** What a socket's upgrade request told of its client. */
export interface Origin {
  address: string | undefined;
  client: string | undefined;
}

export class SocketConnection implements Peer {
  readonly core: Core;
  readonly outlet: Outlet;
  caller: Caller;
  readonly #socket: WebSocket;
  readonly #intake: Intake;
  readonly #publishes: Publishes;
  readonly #subscriptions = new SocketSubscriptions(this);
  readonly #requests = new SocketRequests(this);
  readonly #pulls = new Pulls(this);
  readonly #presences = new SocketPresences(this);
  readonly #closing = new AbortController();
  readonly #releaseQuota: () => void;
  readonly #registration: Registration;
  #stopWatching: () => void;
  #quietBeats = 0;
  #ponging = false;
  #lastQueuedBytes = 0;

  constructor(core: Core, socket: WebSocket, stream: Duplex, accepted: AcceptedHello & Origin, totals: IntakeTotals) {
    this.core = core;
    this.caller = accepted.caller;
    this.#socket = socket;
    this.#releaseQuota = accepted.releaseQuota;
    const account = core.sendBudget.open(this.caller, () => socket.terminate());
    const intake = new Intake(socket, this.caller, totals, {
      unreadBytes: () => account.queuedBytes,
      receive: (frame, isBinary) => this.#receive(frame, isBinary),
    });
    this.#intake = intake;
    this.outlet = new Outlet(socket, stream, account, () => intake.review());
    this.#publishes = new Publishes(this, accepted.session, (bytes, batches) => intake.held(bytes, batches));
    this.#stopWatching = this.caller.onInvalid((error) => this.leave(error));
    const { address, client } = accepted;
    this.#registration = core.connections.add(this.caller, {
      transport: 'websocket',
      address,
      describe: () => ({
        client,
        queuedBytes: account.queuedBytes,
        readings: [...this.#subscriptions.readings(), ...this.#requests.readings()],
      }),
      end: (reason) => this.leave(reason),
    });

    stream.prependListener('data', (chunk: Buffer) => {
      this.#quietBeats = 0;
      intake.arrived(chunk.length);
    });
    socket.on('message', (frame: Buffer, isBinary) => intake.message(frame, isBinary));
    socket.on('pong', () => intake.framed());
    socket.on('ping', (data) => {
      intake.framed();
      // Send one pong at a time, so that pongs cannot pile up behind a client that does not read.
      if (this.#ponging) return;
      this.#ponging = true;
      socket.pong(data, false, () => {
        this.#ponging = false;
      });
    });
    socket.once('close', () => {
      this.outlet.close();
      intake.close(() => {
        this.#stop();
        void this.#pulls.close(this.#requests.idle());
      });
    });
    this.outlet.sendJson(ServerFrame.Welcome, 0, this.#welcome());
  }

  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  get id(): string {
    return this.#registration.id;
  }

  trace(operation: string): RequestTrace {
    const { caller } = this;
    return new RequestTrace(this.core, {
      transport: 'websocket',
      operation,
      caller,
      connection: this.id,
    });
  }

  explain(thrown: unknown, operation: string): TopicmuxError | undefined {
    const error = this.trace(operation).refuse(thrown);
    this.#checkStanding();
    return this.closing.aborted && error.status === 401 ? undefined : error;
  }

  /** Called once in each heartbeat. */
  heartbeat(): void {
    const { queuedBytes } = this.outlet;
    if (this.#intake.busy || queuedBytes < this.#lastQueuedBytes) this.#quietBeats = 0;
    this.#lastQueuedBytes = queuedBytes;
    if (++this.#quietBeats >= DROP_AFTER_BEATS) void this.#dropUnlessWorking();
    // A busy worker goes on being pinged, so that no proxy takes its socket for idle.
    if (this.#quietBeats >= PING_AFTER_BEATS) this.#socket.ping();
    this.#subscriptions.reportProgress();
  }

  /** Stops taking frames, answers those that it has accepted, and then tells the client why it closes. */
  leave(reason: unknown): void {
    if (this.closing.aborted) return;
    this.#stop();
    const cancel = this.core.clock.after(this.core.config.drainTimeoutMs, () => this.#socket.terminate());
    this.#socket.once('close', cancel);
    void Promise.all([this.#publishes.idle(), this.#requests.idle()]).then(() => {
      const error = toTopicmuxError(reason);
      // A shutdown and the end of a credential are ordinary ends, which do not count as refusals.
      const ordinary = this.core.draining.aborted || error.status === 401;
      const trace = this.trace('connection');
      sayGoodbye(this.#socket, ordinary ? trace.explain(error) : trace.refuse(error));
    });
  }

  async #dropUnlessWorking(): Promise<void> {
    this.#pulls.interrupt();
    if (!(await this.#pulls.holdsLeases()) && this.#quietBeats >= DROP_AFTER_BEATS) this.#socket.terminate();
  }

  #stop(): void {
    this.#closing.abort();
    this.#stopWatching();
    this.#releaseQuota();
    this.#registration.remove();
    this.#subscriptions.close();
    this.#presences.close();
    this.#requests.interrupt();
    this.#pulls.interrupt();
    this.#intake.discard();
    this.outlet.leave();
  }

  #checkStanding(): void {
    try {
      if (this.core.draining.aborted) throw drainingError();
      this.caller.assertValid();
    } catch (error) {
      this.leave(error);
    }
  }

  #receive(frame: Buffer, isBinary: boolean): void {
    this.#checkStanding();
    if (this.closing.aborted) return;
    try {
      if (!isBinary) throw malformed('it is text, and every frame is binary');
      const reader = new Reader(frame);
      this.#route(reader.byte(), reader.number(), reader, frame);
    } catch (error) {
      this.leave(error);
    }
  }

  #route(type: number, id: number, reader: Reader, frame: Buffer): void {
    switch (type) {
      case ClientFrame.Publish:
        this.#publishes.receive(id, reader, frame);
        return;
      case ClientFrame.Credit:
        this.#subscriptions.credit(id, reader.number());
        break;
      case ClientFrame.Cancel:
        this.#subscriptions.cancel(id);
        this.#requests.cancel(id);
        this.#pulls.cancel(id);
        this.#presences.cancel(id);
        break;
      case ClientFrame.Ping:
        this.#pulls.pinged();
        this.outlet.send(startFrame(ServerFrame.Pong, id).number(this.#publishes.keepUntilMs).view());
        break;
      case ClientFrame.Subscribe:
        this.#start(id, 'messages.subscribe', reader, (body) => this.#subscriptions.subscribe(id, body));
        return;
      case ClientFrame.Read:
        this.#start(id, 'messages.read', reader, (body) => this.#requests.read(id, body));
        return;
      case ClientFrame.Request:
        this.#start(id, 'unknown', reader, (body) => this.#requests.invoke(id, body));
        return;
      case ClientFrame.Pull:
        this.#start(id, 'groups.pull', reader, (body) => this.#pulls.pull(id, body));
        return;
      case ClientFrame.Signal:
        this.#reply(id, 'signals.send', () => this.#presences.signal(reader, frame));
        return;
      case ClientFrame.Enter:
        this.#open(id, 'presence.enter', () => this.#presences.enter(id, reader));
        return;
      case ClientFrame.Update:
        this.#reply(id, 'presence.update', () => this.#presences.update(reader));
        return;
      case ClientFrame.Renew:
        this.#start(id, 'renew', reader, (body) => this.#requests.reply(id, 'renew', () => this.#renew(body)));
        return;
      default:
        throw malformed(`type ${type} is not one that a client sends after Hello`);
    }
    reader.end();
  }

  /** Opens a call whose body is JSON. */
  #start(id: number, operation: string, reader: Reader, start: (body: unknown) => void): void {
    this.#open(id, operation, () => {
      if (reader.buffer.length > MAX_JSON_BYTES) {
        throw new TopicmuxError('too_large', `A frame of JSON holds at most ${MAX_JSON_BYTES} bytes. Split it up.`);
      }
      start(reader.json());
    });
  }

  /** Opens a call that has one answer. `read` takes its frame, and returns its work. */
  #reply(id: number, operation: string, read: () => () => Promise<unknown>): void {
    this.#open(id, operation, () => this.#requests.reply(id, operation, read()));
  }

  /** A bad body fails its own id and leaves the socket open. `operation` is the call's name in the log. */
  #open(id: number, operation: string, open: () => void): void {
    if (this.#subscriptions.has(id) || this.#requests.has(id) || this.#pulls.has(id) || this.#presences.has(id))
      throw malformed(`the id ${id} is still in use`);
    try {
      open();
    } catch (thrown) {
      const error = this.explain(thrown, operation);
      if (error) this.outlet.sendJson(ServerFrame.Failure, id, error);
    }
  }

  async #renew(body: unknown): Promise<Renewed> {
    const { kind, tenant, actor } = this.caller;
    const { credential } = checkBody(RenewBody, body);
    const next = await this.core.authenticate(credential, kind === 'admin' ? { tenant: tenant.name } : {});
    // Sent batches are remembered by tenant and actor, so a renewal must keep both the same.
    if (next.tenant.id !== tenant.id || next.actor !== actor) {
      throw new TopicmuxError('forbidden', 'A renewal must be for the same tenant and subject. Open a new connection.');
    }
    if (!this.closing.aborted) {
      this.#stopWatching();
      this.caller = next;
      this.#stopWatching = next.onInvalid((error) => this.leave(error));
      this.#subscriptions.renewed();
      this.#presences.renewed();
      this.#pulls.interrupt();
      this.#requests.interrupt();
    }
    return this.#lifetime();
  }

  #lifetime(): Renewed {
    const { expiresAt } = this.caller;
    return { expiresInMs: expiresAt === undefined ? null : Math.max(0, expiresAt - this.core.clock.now()) };
  }

  #welcome(): Welcome {
    const { limits, sessionRetentionMs } = this.core.config;
    return {
      version: PROTOCOL_VERSION,
      tenant: this.caller.tenant.name,
      actor: this.caller.actor,
      ...this.#lifetime(),
      keepUntil: this.#publishes.keepUntilMs,
      keepMs: sessionRetentionMs,
      limits: {
        frameBytes: limits.requestBytes,
        jsonBytes: Math.min(MAX_JSON_BYTES, limits.requestBytes),
        payloadBytes: limits.payloadBytes,
        batchMessages: limits.batchMessages,
        batches: MAX_OPEN_BATCHES,
        subscriptions: limits.subscriptions,
        requests: MAX_OPEN_REQUESTS,
      },
    };
  }
}
