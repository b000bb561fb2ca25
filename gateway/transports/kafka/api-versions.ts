/** Tells a client which requests are served. It is asked both before and after signing in. */
import { Code } from './errors.js';
import type { Handler } from './handler.js';
import { API_VERSIONS, SASL_AUTHENTICATE, SASL_HANDSHAKE } from './wire/connect-apis.js';
import { type RequestHeader, responseFrame } from './wire/frames.js';

export function serves({ key, versions }: Handler['api'], header: RequestHeader): boolean {
  return header.key === key && header.version >= versions[0] && header.version <= versions[1];
}

export function answerApiVersions(handlers: readonly Handler[], header: RequestHeader): Buffer {
  const apiKeys = [API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE, ...handlers.map(({ api }) => api)]
    .map(({ key, versions }) => ({ apiKey: key, minVersion: versions[0], maxVersion: versions[1] }))
    .sort((one, other) => one.apiKey - other.apiKey);
  if (serves(API_VERSIONS, header)) return responseFrame(API_VERSIONS, header, { apiKeys });
  // Every client can read version 0, and then asks again in a version from the list.
  return responseFrame(API_VERSIONS, { ...header, version: 0 }, { errorCode: Code.UNSUPPORTED_VERSION, apiKeys });
}
