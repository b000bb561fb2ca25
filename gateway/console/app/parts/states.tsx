/** What a view shows in place of its data: that it is coming, that there is none, or why it failed. */
import type { ComponentChildren, JSX } from 'preact';
import type { Loaded } from '../loading.js';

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

export function Problem({ error, retry }: { error: unknown; retry?: () => void }): JSX.Element | null {
  if (error === undefined) return null;
  return (
    <div class="notice danger" role="alert">
      <span>{error instanceof Error ? error.message : String(error)}</span>
      {retry && (
        <button type="button" onClick={retry}>
          Try again
        </button>
      )}
    </div>
  );
}

export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children: (data: T) => JSX.Element }): JSX.Element {
  if (loaded.error !== undefined) return <Problem error={loaded.error} retry={loaded.reload} />;
  return loaded.data === undefined ? <Loading /> : children(loaded.data);
}
