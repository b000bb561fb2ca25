/** What a content type says about a payload: JSON, text in UTF-8, or bytes. */

import { quote } from '../../../../sdk/protocol/errors.js';
import { FORMAT_CONTENT_TYPES, Format, type StoredMessage } from '../../../../storage/api/message.js';
import { invalidRequest } from '../../api/errors.js';

const MAX_CHARACTERS = 255;
const MEDIA_TYPE = /^([\w!#$%&'*+.^`|~-]+)\/([\w!#$%&'*+.^`|~-]+)[ \t]*(;[\t -~]*)?$/;

/** Throws `invalid_request` for what is no media type. */
export function formatOf(contentType: string): Format {
  const plain = (FORMAT_CONTENT_TYPES as readonly string[]).indexOf(contentType);
  if (plain >= 0) return plain as Format;
  const parts = contentType.length <= MAX_CHARACTERS ? MEDIA_TYPE.exec(contentType.toLowerCase()) : null;
  if (!parts) {
    throw invalidRequest(
      `${quote(contentType)} is not a content type. Give one such as "text/plain", of at most ${MAX_CHARACTERS} characters.`,
    );
  }
  const [, type, subtype, parameters = ''] = parts;
  if ((type === 'application' && subtype === 'json') || subtype.endsWith('+json')) return Format.Json;
  const charset = /;\s*charset="?([^\s";]+)/.exec(parameters)?.[1] ?? 'utf-8';
  return type === 'text' && /^(utf-?8|us-ascii)$/.test(charset) ? Format.Text : Format.Bytes;
}

export function contentTypeOf(message: StoredMessage): string {
  return message.fields?.contentType ?? FORMAT_CONTENT_TYPES[message.format];
}
