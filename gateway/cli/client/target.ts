/**
 * Which gateway a command talks to, and with which key.
 *
 * Invariant: a key that the user did not name goes only to this machine, and no error shows a key.
 */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { quote } from '../../../sdk/protocol/errors.js';
import { SETTINGS } from '../../server/config/settings.js';
import { UsageError } from './usage.js';

export interface TargetOptions {
  url?: string;
  key?: string;
  tenant?: string;
  data?: string;
}

export interface Target {
  /** Its path, if any, is a proxy's prefix. */
  url: URL;
  key: string;
  /** Where the key came from, for an error to name. */
  keySource: string;
  tenant: string | undefined;
}

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
const HEADER_VALUE = /^[\x21-\x7e]+$/;

function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

export function resolveTarget(options: TargetOptions): Target {
  const url = parseUrl(options.url ?? variable('TOPICMUX_URL') ?? localUrl());
  const [key, keySource] = findKey(options, url);
  if (!HEADER_VALUE.test(key)) {
    throw new UsageError(
      `The key in ${keySource} is empty, or holds a space or a character outside ASCII. Copy it again.`,
    );
  }
  const tenant = options.tenant ?? variable('TOPICMUX_TENANT');
  if (tenant !== undefined && !HEADER_VALUE.test(tenant)) {
    throw new UsageError(`${quote(tenant)} is not a tenant's name. List them with: topicmux tenants`);
  }
  return { url, key, keySource, tenant };
}

function localUrl(): string {
  const { kind, fallback } = SETTINGS.port;
  return `http://127.0.0.1:${kind.parse(variable('TOPICMUX_PORT') ?? fallback, 'TOPICMUX_PORT')}`;
}

function parseUrl(given: string): URL {
  const text = given.trim().replace(/^ws(s?:\/\/)/i, 'http$1');
  const full = /^[^/]+:\d+(\/|$)|^localhost$/i.test(text) ? `http://${text}` : text;
  const url = URL.canParse(full) ? new URL(full) : undefined;
  if (url && /^https?:$/.test(url.protocol)) return url;
  // The text is not shown: it may be a key that was passed in the wrong place.
  throw new UsageError('--url or TOPICMUX_URL is not an address. Give one such as http://127.0.0.1:4884.');
}

function findKey(options: TargetOptions, url: URL): [key: string, source: string] {
  if (options.key !== undefined) return [options.key.trim(), '--key'];
  const named = variable('TOPICMUX_KEY');
  if (named) return [named, 'TOPICMUX_KEY'];
  const remedy = 'Pass --key or set TOPICMUX_KEY';
  if (!LOOPBACK.test(url.hostname)) {
    throw new UsageError(`No key was given, and the local admin key is not sent to ${url.host}. ${remedy}.`);
  }
  const firstOf = (keys: string): string => keys.trim().split(/[\s,]/)[0];
  const admin = variable('TOPICMUX_ADMIN_KEY');
  if (admin) return [firstOf(admin), 'TOPICMUX_ADMIN_KEY'];
  const file = join(options.data ?? variable('TOPICMUX_DATA') ?? SETTINGS.data.fallback, 'admin.key');
  try {
    return [firstOf(readFileSync(file, 'utf8')), quote(file)];
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const problem = code === 'ENOENT' ? 'does not exist' : `cannot be read (${code})`;
    throw new UsageError(
      `No key was given, and ${quote(file)} ${problem}. ${remedy}, or name the gateway's folder with --data.`,
    );
  }
}
