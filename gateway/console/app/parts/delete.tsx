/** The dialog of every deletion. It leads to the receipt. */
import type { ComponentChildren, JSX } from 'preact';
import type { Receipt } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import type { Attempt } from '../action.js';
import { goTo } from '../route.js';
import { DialogButton, Field, Tick, type Values } from './forms.js';

interface Props {
  label: string;
  title: string;
  tenant?: string;
  hidden?: boolean;
  /** For a wide deletion: what the user must type to confirm it, exactly as `remove` sends it. */
  confirmation?: (values: Values) => string;
  confirmationLabel?: string;
  remove(values: Values, options: { erase?: 'now'; signal: AbortSignal }, attempt: Attempt): Promise<Receipt>;
  children?: ComponentChildren;
}

/** A key may begin or end with a space. One pasted by accident cannot be seen, so it is confirmed in quotes. */
function checkConfirmed(selector: string, typed: string): void {
  const padded = selector !== selector.trim();
  if (typed.trim() === (padded ? `"${selector}"` : selector)) return;
  const remedy = padded
    ? `"${visible(selector)}" begins or ends with white space. Remove that, or type it in these quotation marks to confirm.`
    : `Type "${visible(selector)}" to confirm.`;
  throw new Error(`${remedy} Nothing has been deleted.`);
}

export function DeleteButton({ confirmation, confirmationLabel, remove, children, ...dialog }: Props): JSX.Element {
  const run = async (values: Values, attempt: Attempt): Promise<void> => {
    if (confirmation) checkConfirmed(confirmation(values), values.confirmation);
    const receipt = await remove(
      values,
      { erase: 'now' in values ? 'now' : undefined, signal: attempt.signal },
      attempt,
    );
    goTo('deletions', receipt.id);
  };
  return (
    <DialogButton {...dialog} submit="Delete" danger run={run}>
      <p>No read returns it from the moment you delete, and it cannot be brought back.</p>
      {children}
      {confirmation && <Field label={confirmationLabel ?? 'Confirm'} name="confirmation" required />}
      <Tick label="Erase from disk now, not by the deadline" name="now" />
    </DialogButton>
  );
}

export function ForceTick(): JSX.Element {
  return <Tick label="Force the deletion, even if it has live subscribers" name="force" />;
}
