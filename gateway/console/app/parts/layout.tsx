/** The pieces that pages are laid out with. */
import type { ComponentChildren, JSX } from 'preact';
import { percent, span, time } from '../../../codec/readable.js';
import { linkTo } from '../route.js';

export type Tone = 'neutral' | 'good' | 'busy' | 'warning' | 'danger';

interface HeadingProps {
  title: string;
  about?: string;
  /** The page that lists what this one shows. */
  parent?: string;
  parentLabel?: string;
  children?: ComponentChildren;
}

export function Heading({ title, about, parent, parentLabel, children }: HeadingProps): JSX.Element {
  return (
    <header class="heading">
      <div>
        {parent && <a href={linkTo(parent)}>← {parentLabel ?? `All ${parent}`}</a>}
        <h1>{title}</h1>
        {about && <p>{about}</p>}
      </div>
      <div class="actions">{children}</div>
    </header>
  );
}

interface CardProps {
  title?: string;
  /** Goes beside the title. */
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, aside, children }: CardProps): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <header>
          <h2>{title}</h2>
          {aside}
        </header>
      )}
      {children}
    </section>
  );
}

export function Figure({
  label,
  value,
  note,
}: {
  label: string;
  value: string;
  note?: ComponentChildren;
}): JSX.Element {
  return (
    <section class="card figure" aria-label={label}>
      <h2>{label}</h2>
      <strong>{value}</strong>
      {note && <span>{note}</span>}
    </section>
  );
}

export function Facts({ facts }: { facts: Record<string, ComponentChildren> }): JSX.Element {
  return (
    <dl class="facts">
      {Object.entries(facts).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Badge({ tone = 'neutral', children }: { tone?: Tone; children: ComponentChildren }): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Progress({ share, label }: { share: number; label: string }): JSX.Element {
  return (
    <span class="progress">
      <progress value={share} aria-label={label} />
      {percent(share)}
    </span>
  );
}

/** How long ago or how soon, with the exact time on hover. */
export function When({ ms }: { ms: number | null }): JSX.Element {
  if (ms === null) return <span class="muted">never</span>;
  const agoMs = Date.now() - ms;
  const words = Math.abs(agoMs) < 2000 ? 'just now' : agoMs > 0 ? `${span(agoMs)} ago` : `in ${span(-agoMs)}`;
  return (
    <time dateTime={time(ms)} title={time(ms)}>
      {words}
    </time>
  );
}
