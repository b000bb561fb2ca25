/** Serves a connection until it has signed in with SASL/PLAIN. Until then it may send a few small requests. */
import type { Socket } from 'node:net';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../../core/api/caller.js';
import type { Core } from '../../core/api/core.js';
import { toTopicmuxError } from '../../core/api/errors.js';
import { attribute, type RequestTrace } from '../../core/api/request-trace.js';
import { requireAccess } from '../../core/operations/run.js';
import { answerApiVersions, serves } from './api-versions.js';
import { Code, explain } from './errors.js';
import type { FrameReader } from './frame-reader.js';
import type { Handler } from './handler.js';
import { WireWriter } from './wire/bytes.js';
import { API_VERSIONS, SASL_AUTHENTICATE, SASL_HANDSHAKE } from './wire/connect-apis.js';
import { type RequestHeader, readHeader, readRequest, responseFrame } from './wire/frames.js';

/** This is twice the size of the longest token. */
const MAX_FRAME_BYTES = 16 * 1024;
const MAX_API_VERSIONS_REQUESTS = 4;
const MECHANISM = 'PLAIN';

export interface SignedIn {
  caller: Caller;
  releaseQuota: () => void;
}

/** Resolves with undefined, or rejects, if the connection is to be closed. */
export async function signIn(
  core: Core,
  handlers: readonly Handler[],
  socket: Socket,
  frames: FrameReader,
  trace: RequestTrace,
): Promise<SignedIn | undefined> {
  const nextFrame = async (): Promise<Buffer | undefined> => {
    const length = await frames.length(MAX_FRAME_BYTES);
    return length === undefined ? undefined : frames.take(length);
  };
  const nextRequest = async (): Promise<RequestHeader | undefined> => {
    const frame = await nextFrame();
    return frame && readHeader(frame);
  };

  let handshake = await nextRequest();
  for (let asked = 0; handshake?.key === API_VERSIONS.key && asked < MAX_API_VERSIONS_REQUESTS; asked++) {
    socket.write(answerApiVersions(handlers, handshake));
    handshake = await nextRequest();
  }
  if (!handshake) return undefined;
  if (!serves(SASL_HANDSHAKE, handshake)) throw notSignedIn();
  const known = readRequest(SASL_HANDSHAKE, handshake).mechanism === MECHANISM;
  const errorCode = known ? Code.NONE : Code.UNSUPPORTED_SASL_MECHANISM;
  socket.write(responseFrame(SASL_HANDSHAKE, handshake, { errorCode, mechanisms: [MECHANISM] }));
  if (!known) throw notSignedIn();

  // After version 0 of the handshake, the credentials and their answer have no header, so a failure cannot be told.
  if (handshake.version === 0) {
    const credentials = await nextFrame();
    const signedIn = credentials && (await authenticate(core, credentials));
    if (signedIn) socket.write(new WireWriter().frame());
    return signedIn;
  }
  const request = await nextRequest();
  if (!request) return undefined;
  if (!serves(SASL_AUTHENTICATE, request)) throw notSignedIn();
  try {
    const signedIn = await authenticate(core, readRequest(SASL_AUTHENTICATE, request).authBytes);
    socket.write(responseFrame(SASL_AUTHENTICATE, request, {}));
    return signedIn;
  } catch (thrown) {
    // Clients give up when a sign-in is refused, but try again when the connection only closes.
    if (toTopicmuxError(thrown).retryable) throw thrown;
    const refusal = explain(trace, thrown, Code.SASL_AUTHENTICATION_FAILED);
    socket.write(responseFrame(SASL_AUTHENTICATE, request, refusal));
    return undefined;
  }
}

function notSignedIn(): TopicmuxError {
  return new TopicmuxError('unauthorized', 'A Kafka client must first sign in with SASL/PLAIN.');
}

async function authenticate(core: Core, credentials: Buffer): Promise<SignedIn> {
  const [actAs, tenant, password, ...rest] = credentials.toString().split('\0');
  if (!tenant || !password || rest.length > 0 || (actAs !== '' && actAs !== tenant)) {
    throw new TopicmuxError('unauthorized', 'Give the tenant as the user, and a key or a token as the password.');
  }
  const caller = await core.authenticate(password, { tenant });
  try {
    requireAccess(caller, 'tenant');
    // With no patterns, this checks only that the tenant exists.
    caller.require('subscribe', []);
    return { caller, releaseQuota: await core.quotas.connect(caller) };
  } catch (thrown) {
    throw attribute(toTopicmuxError(thrown), caller);
  }
}
