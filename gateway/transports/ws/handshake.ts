/** Handles a socket until it has authenticated. The client may send one small Hello frame, within a time limit. */
import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { malformed, Reader } from '../../../sdk/protocol/bytes.js';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { ClientFrame, PROTOCOL_VERSION } from '../../../sdk/protocol/frames.js';
import type { Caller } from '../../core/api/caller.js';
import type { Core } from '../../core/api/core.js';
import { RequestTrace } from '../../core/api/request-trace.js';
import { checkBody } from '../../core/operations/schema-check.js';
import { HelloBody } from './bodies.js';
import { sayGoodbye } from './goodbye.js';

/** This is twice the size of the longest token. */
const MAX_HELLO_BYTES = 16 * 1024;

export interface AcceptedHello {
  caller: Caller;
  session: string | undefined;
  releaseQuota: () => void;
}

export class Handshake {
  readonly #core: Core;
  readonly #socket: WebSocket;
  readonly #stream: Duplex;
  readonly #admitted: (accepted: AcceptedHello) => void;
  readonly #cancelTimer: () => void;
  #receivedBytes = 0;
  #greeted = false;
  #caller: Caller | undefined;

  constructor(core: Core, socket: WebSocket, stream: Duplex, admitted: (accepted: AcceptedHello) => void) {
    this.#core = core;
    this.#socket = socket;
    this.#stream = stream;
    this.#admitted = admitted;
    // Retryable, because a slow network is as likely a cause as a client that will never speak.
    this.#cancelTimer = core.clock.after(core.config.authTimeoutMs, () =>
      this.leave(new TopicmuxError('unauthorized', 'No Hello frame came in time. Send it first.', { retryable: true })),
    );
    stream.prependListener('data', this.#count);
    socket.on('message', this.#receive).once('close', this.#cancelTimer);
  }

  leave(reason: unknown): void {
    const request = { transport: 'websocket', operation: 'connect', caller: this.#caller } as const;
    sayGoodbye(this.#socket, new RequestTrace(this.#core, request).refuse(reason));
  }

  /** Counts the bytes received. It keeps counting after a refusal, while the socket waits for the client to close. */
  readonly #count = (chunk: Buffer): void => {
    this.#receivedBytes += chunk.length;
    if (this.#receivedBytes <= MAX_HELLO_BYTES) return;
    this.leave(new TopicmuxError('too_large', `Send at most ${MAX_HELLO_BYTES} bytes before Welcome.`));
    this.#socket.pause();
  };

  readonly #receive = (frame: Buffer, isBinary: boolean): void => {
    if (this.#socket.readyState !== this.#socket.OPEN) return;
    if (this.#greeted) this.leave(new TopicmuxError('unauthorized', 'Wait for Welcome before sending anything else.'));
    else this.#greet(frame, isBinary).catch((error) => this.leave(error));
    this.#greeted = true;
  };

  async #greet(frame: Buffer, isBinary: boolean): Promise<void> {
    if (!isBinary) throw malformed('it is text, and every frame is binary');
    const reader = new Reader(frame);
    if (reader.byte() !== ClientFrame.Hello) {
      throw new TopicmuxError('unauthorized', 'The first frame must be Hello, with a credential.');
    }
    reader.number();
    const body = reader.json();
    // Check the version first, because another version of the protocol may have different fields.
    if ((body as { version?: unknown } | null)?.version !== PROTOCOL_VERSION) {
      const message = `This gateway speaks version ${PROTOCOL_VERSION} of the protocol. Use a client that does too.`;
      throw new TopicmuxError('invalid_request', message);
    }
    const { credential, tenant, session } = checkBody(HelloBody, body);
    const caller = await this.#core.authenticate(credential, { tenant });
    this.#caller = caller;
    if (this.#socket.readyState !== this.#socket.OPEN) return;
    const releaseQuota = await this.#core.quotas.connect(caller);
    if (this.#socket.readyState !== this.#socket.OPEN) return releaseQuota();
    this.#cancelTimer();
    this.#stream.off('data', this.#count);
    this.#socket.off('message', this.#receive).off('close', this.#cancelTimer);
    this.#admitted({ caller, session, releaseQuota });
  }
}
