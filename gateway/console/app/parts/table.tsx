/** A listing, a page at a time. */
import type { ComponentChildren, JSX } from 'preact';
import type { Loaded, Paged } from '../loading.js';
import { Await, Empty, limitedTo, type Sight, Unseen, useLimits } from './states.js';

export interface Column<Row> {
  title: string;
  cell(row: Row): ComponentChildren;
  /** Figures are aligned on the right. */
  figure?: boolean;
}

interface Props<Row> {
  pages: Paged<Row>;
  columns: Column<Row>[];
  keyOf(row: Row): string;
  /** Shown only if there is truly nothing: not for a later page, and not for a key that sees only a part. */
  empty: JSX.Element;
  /** Give it for a listing from which the gateway leaves out what the key may not see. */
  sight?: Sight;
}

export const PAGE_ROWS = 50;

/** For rows that come all at once, as a part of `loaded`. */
export function onePage<Row>({ error, reload }: Loaded<unknown>, rows: Row[] | undefined): Paged<Row> {
  return { data: rows && { rows, next: null }, error, reload, number: 1, previous: undefined, next: undefined };
}

export function Table<Row>({ pages, columns, keyOf, empty, sight }: Props<Row>): JSX.Element {
  const limits = useLimits(sight);
  const classOf = ({ figure }: Column<Row>): string | undefined => (figure ? 'number' : undefined);
  const table = (rows: Row[]): JSX.Element => (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.title} scope="col" class={classOf(column)}>
                {column.title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map((column) => (
                <td key={column.title} class={classOf(column)} data-title={column.title}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
  const nothing = (): JSX.Element => {
    if (pages.previous) return <Empty title="Nothing is left on this page">Go to the previous one.</Empty>;
    return sight && limits ? <Unseen sight={sight} limits={limits} /> : empty;
  };
  return (
    <>
      <Await loaded={pages}>{({ rows }) => (rows.length > 0 ? table(rows) : nothing())}</Await>
      {limits && !!pages.data?.rows.length && <p class="footnote">{limitedTo(limits)}</p>}
      <Pager pages={pages} />
    </>
  );
}

/** Its buttons are never `disabled`, which would take the keyboard's focus away while a page loads. */
export function Pager({ pages }: { pages: Paged<unknown> }): JSX.Element | null {
  if (!pages.previous && !pages.next) return null;
  return (
    <footer class="pager">
      <span>Page {pages.number}</span>
      <button type="button" aria-disabled={!pages.previous} onClick={pages.previous}>
        Previous
      </button>
      <button type="button" aria-disabled={!pages.next} onClick={pages.next}>
        Next
      </button>
    </footer>
  );
}
