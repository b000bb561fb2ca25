/** Reads and checks the certificate before anything is opened, so that a mistake costs one line and no recovery. */
import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import type { Core } from '../core/api/core.js';
import type { Config } from './config/config.js';

async function readPem(file: string, flag: string): Promise<Buffer> {
  const pem = await readFile(file).catch((cause: NodeJS.ErrnoException) => {
    throw new TopicmuxError('invalid_request', `Cannot read ${quote(file)} (${cause.code}). Check ${flag}.`, { cause });
  });
  if (pem.includes('-----BEGIN ')) return pem;
  throw new TopicmuxError('invalid_request', `${quote(file)} is not in PEM format. Check ${flag}.`);
}

export async function loadTls(files: Config['tls']): Promise<Core['tls']> {
  if (!files) return undefined;
  const tls = { cert: await readPem(files.certFile, '--tls-cert'), key: await readPem(files.keyFile, '--tls-key') };
  try {
    createSecureContext(tls);
  } catch (cause) {
    const message = `--tls-cert and --tls-key must be a certificate and its unencrypted key: ${(cause as Error).message}.`;
    throw new TopicmuxError('invalid_request', message, { cause });
  }
  return tls;
}
