/** A listing, a page at a time. */
import type { ComponentChildren, JSX } from 'preact';
import type { Paged } from '../loading.js';
import { Await } from './states.js';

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
  empty: JSX.Element;
}

export const PAGE_ROWS = 50;

export function Table<Row>({ pages, columns, keyOf, empty }: Props<Row>): JSX.Element {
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
                <td key={column.title} class={classOf(column)}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
  return (
    <>
      <Await loaded={pages}>{({ rows }) => (rows.length > 0 ? table(rows) : empty)}</Await>
      <Pager pages={pages} back="Previous" forward="Next" />
    </>
  );
}

/** Its buttons are never `disabled`, which would take the keyboard's focus away while a page loads. */
export function Pager({
  pages,
  back,
  forward,
}: {
  pages: Paged<unknown>;
  back: string;
  forward: string;
}): JSX.Element | null {
  if (!pages.previous && !pages.next) return null;
  return (
    <footer class="pager">
      <span>Page {pages.number}</span>
      <button type="button" aria-disabled={!pages.previous} onClick={pages.previous}>
        {back}
      </button>
      <button type="button" aria-disabled={!pages.next} onClick={pages.next}>
        {forward}
      </button>
    </footer>
  );
}
