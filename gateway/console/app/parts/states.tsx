/** What a view shows in place of its data: that it is coming, that there is none, or why it failed. */
import type { ComponentChildren, JSX } from 'preact';
import { useState } from 'preact/hooks';
import { type Grants, TopicmuxError } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import type { Loaded } from '../loading.js';
import { type Session, useSession } from '../session.js';

export function Loading(): JSX.Element {
  return (
    <div class="state loading" role="status">
      Loading…
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="state">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

/** It finds the refusal in the gateway's log. */
function RequestId({ error }: { error: unknown }): JSX.Element | null {
  if (!(error instanceof TopicmuxError && error.requestId)) return null;
  return (
    <small class="request-id">
      Request id: <code>{error.requestId}</code>
    </small>
  );
}

export function Problem({ error, retry }: { error: unknown; retry?: () => void }): JSX.Element | null {
  if (error === undefined) return null;
  return (
    <div class="notice danger" role="alert">
      <span>
        {error instanceof Error ? error.message : String(error)}
        <RequestId error={error} />
      </span>
      {retry && (
        <button type="button" onClick={retry}>
          Try again
        </button>
      )}
    </div>
  );
}

export function SessionNotice(): JSX.Element | null {
  const session = useSession();
  const [dismissed, setDismissed] = useState<Session>();
  if (session.notice === undefined || dismissed === session) return null;
  return (
    <div class="notice warning" role="status">
      <span>{session.notice}</span>
      <button type="button" onClick={() => setDismissed(session)}>
        Dismiss
      </button>
    </div>
  );
}

/** What a listing holds, in the plural, and the grants by which the gateway decides what to leave out of it. */
export interface Sight {
  what: string;
  by: (keyof Grants)[];
}

/** The names and patterns that a listing is limited to. Undefined if the key sees all of it. */
export function useLimits(sight: Sight | undefined): string[] | undefined {
  const { grants } = useSession();
  if (!sight || grants === null) return undefined;
  const patterns = [...new Set(sight.by.flatMap((grant) => grants[grant] ?? []))];
  return patterns.includes('**') ? undefined : patterns;
}

/** In place of a listing that is empty for this key, and may not be for another. */
export function Unseen({ sight: { what, by }, limits }: { sight: Sight; limits: string[] }): JSX.Element {
  if (limits.length > 0) return <Empty title={`No ${what} that this key may see`}>{limitedTo(limits)}</Empty>;
  const names = new Intl.ListFormat('en', { type: 'disjunction' }).format(by.map((grant) => `"${grant}"`));
  return <Empty title={`This key may not see ${what}`}>It has no {names} grant.</Empty>;
}

const NAMED_LIMITS = 10;

export function limitedTo(limits: string[]): string {
  const more = limits.length > NAMED_LIMITS ? ` and ${limits.length - NAMED_LIMITS} more` : '';
  return `This key is shown only what its grants cover: ${visible(limits.slice(0, NAMED_LIMITS).join(', '))}${more}`;
}

export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children: (data: T) => JSX.Element }): JSX.Element {
  if (loaded.error instanceof TopicmuxError && loaded.error.code === 'forbidden')
    return <Empty title="This key may not see this">{loaded.error.message}</Empty>;
  if (loaded.error !== undefined) return <Problem error={loaded.error} retry={loaded.reload} />;
  return loaded.data === undefined ? <Loading /> : children(loaded.data);
}
