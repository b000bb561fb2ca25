/** The headers of a request and of its response. */
import { type FrameParts, WireReader, WireWriter } from './bytes.js';
import { API_VERSIONS } from './connect-apis.js';
import type { Api, Decoded, Encodable, Fields } from './schema.js';

export interface RequestHeader {
  key: number;
  version: number;
  correlationId: number;
  clientId: string;
  /** It stands at the header's tagged fields, if the version has them, and otherwise at the body. */
  reader: WireReader;
}

export function readHeader(frame: Buffer): RequestHeader {
  const reader = new WireReader(frame);
  const [key, version, correlationId, idBytes] = [reader.int16(), reader.int16(), reader.int32(), reader.int16()];
  return { key, version, correlationId, clientId: idBytes === -1 ? '' : reader.bytes(idBytes).toString(), reader };
}

export function readRequest<F extends Fields, R extends Fields>(api: Api<F, R>, header: RequestHeader): Decoded<F> {
  const { version, reader } = header;
  if (version >= api.flexibleFrom) reader.skipTags();
  return api.codecs(version).request.read(reader);
}

/** A client reads the answer to ApiVersions before it knows the versions, so that header never changes. */
export function hasResponseTags({ key, flexibleFrom }: Pick<Api, 'key' | 'flexibleFrom'>, version: number): boolean {
  return version >= flexibleFrom && key !== API_VERSIONS.key;
}

export function responseParts<F extends Fields, R extends Fields>(
  api: Api<F, R>,
  { version, correlationId }: Pick<RequestHeader, 'version' | 'correlationId'>,
  response: Encodable<R>,
): FrameParts {
  const writer = new WireWriter();
  writer.int32(correlationId);
  if (hasResponseTags(api, version)) writer.varint(0);
  api.codecs(version).response.write(writer, response);
  return writer.parts();
}

export function responseFrame<F extends Fields, R extends Fields>(
  ...args: Parameters<typeof responseParts<F, R>>
): Buffer {
  return Buffer.concat(responseParts(...args));
}
