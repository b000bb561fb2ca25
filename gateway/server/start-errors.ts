/** Why the gateway could not start, said in one line that names the remedy. */
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import type { Config } from './config/config.js';

function codeOf(error: unknown): string | undefined {
  const { code, syscall } = (error ?? {}) as NodeJS.ErrnoException;
  return syscall === undefined ? undefined : code;
}

export function explainListenError(error: unknown, host: string, port: number, flag: string): unknown {
  const code = codeOf(error);
  if (code === undefined) return error;
  const reasons: Record<string, string> = {
    EADDRINUSE: `it is already in use. Stop what is using it, or choose another with ${flag}`,
    EACCES: `permission was denied. Choose one above 1023 with ${flag}`,
  };
  const reason = reasons[code] ?? `that is not an address of this machine (${code}). Check --host`;
  return new TopicmuxError('unavailable', `Cannot listen on port ${port} of ${quote(host)}: ${reason}.`, {
    cause: error,
  });
}

export function explainFolderError(error: unknown, { data }: Config): unknown {
  if (!(error instanceof Error)) return error;
  const code = error.name === 'SqliteError' ? error.name : codeOf(error);
  if (code === undefined) {
    // Storage refuses a folder with a plain error that names the remedy. Any other class is ours, or a bug.
    return error.constructor === Error ? new TopicmuxError('unavailable', error.message, { cause: error }) : error;
  }
  const reasons: Record<string, string> = {
    EACCES: 'permission was denied',
    EPERM: 'permission was denied',
    EROFS: 'it is read-only',
    EEXIST: 'it is a file',
    ENOTDIR: 'a part of that path is a file',
    ENOSPC: 'its disk is full',
  };
  const reason = reasons[code] ?? error.message;
  const message = `Cannot use the data folder ${quote(data)}: ${reason}. Fix that, or choose another with --data.`;
  return new TopicmuxError('unavailable', message, { cause: error });
}

/** A new file survives a crash only once its folder has been synced, and Node cannot sync a folder on Windows. */
export function checkSystem(): void {
  if (process.platform !== 'win32') return;
  throw new TopicmuxError(
    'unavailable',
    'The gateway does not run on Windows. Run it on Linux, such as in WSL 2, with its data folder on the Linux file system.',
  );
}
