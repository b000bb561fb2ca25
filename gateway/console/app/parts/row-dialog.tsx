/** Actions on a table's rows. Their dialog belongs to the page, so it stays to tell its outcome if the row goes. */
import type { ComponentProps, JSX } from 'preact';
import { useState } from 'preact/hooks';
import { Dialog } from './forms.js';

type Asked = Omit<ComponentProps<typeof Dialog>, 'closed'>;

interface RowDialog {
  button(label: string, asked: Asked): JSX.Element;
  /** Put it on the page, outside the table. */
  dialog: JSX.Element | undefined;
}

export function useRowDialog(): RowDialog {
  const [open, setOpen] = useState<Asked>();
  return {
    button: (label, asked) => (
      <button type="button" onClick={() => setOpen(asked)}>
        {label}
      </button>
    ),
    dialog: open && <Dialog {...open} closed={() => setOpen(undefined)} />,
  };
}
