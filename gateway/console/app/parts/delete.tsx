/** The dialog of every deletion. It leads to the receipt. */
import type { ComponentChildren, JSX } from 'preact';
import type { Receipt } from '../../../../sdk/index.js';
import { goTo } from '../route.js';
import { DialogButton, Field, Tick, type Values } from './forms.js';

interface Props {
  label: string;
  title: string;
  /** For a wide deletion: what the user must type to confirm it. */
  confirmation?: (values: Values) => string;
  confirmationLabel?: string;
  remove(values: Values, options: { erase?: 'now' }): Promise<Receipt>;
  children?: ComponentChildren;
}

export function DeleteButton({ label, title, confirmation, confirmationLabel, remove, children }: Props): JSX.Element {
  const run = async (values: Values): Promise<void> => {
    const expected = confirmation?.(values).trim();
    if (expected !== undefined && values.confirmation.trim() !== expected) {
      throw new Error(`Type "${expected}" to confirm. Nothing has been deleted.`);
    }
    goTo('deletions', (await remove(values, { erase: 'now' in values ? 'now' : undefined })).id);
  };
  return (
    <DialogButton label={label} title={title} submit="Delete" danger run={run}>
      <p>No read returns it from the moment you delete, and it cannot be brought back.</p>
      {children}
      {confirmation && <Field label={confirmationLabel ?? 'Confirm'} name="confirmation" required />}
      <Tick label="Erase from disk now, not by the deadline" name="now" />
    </DialogButton>
  );
}

export function ForceTick(): JSX.Element {
  return <Tick label="Even if it has live subscribers" name="force" />;
}
