/** Forms. One that fails keeps what was typed, and shows the gateway's own words for what is wrong. */
import type { ComponentChildren, JSX } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Problem } from './states.js';

/** By each field's name. A box that is not ticked is absent. */
export type Values = Record<string, string>;

interface FormProps {
  submit: string;
  danger?: boolean;
  run(values: Values): Promise<unknown>;
  /** Shown until the form is first sent. */
  problem?: unknown;
  cancel?: () => void;
  children?: ComponentChildren;
}

export function Form({ submit, danger, run, problem, cancel, children }: FormProps): JSX.Element {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState(problem);
  const send = async (event: Event): Promise<void> => {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setError(undefined);
    try {
      await run(Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement)) as Values);
    } catch (failure) {
      setError(failure);
    } finally {
      setBusy(false);
    }
  };
  return (
    <form class="form" onSubmit={send}>
      {children}
      <Problem error={error} />
      <div class="actions">
        {cancel && (
          <button type="button" onClick={cancel}>
            Cancel
          </button>
        )}
        <button type="submit" class={danger ? 'danger' : 'primary'} aria-disabled={busy}>
          {submit}
        </button>
      </div>
    </form>
  );
}

interface FieldProps {
  label: string;
  name: string;
  initial?: string;
  hint?: string;
  placeholder?: string;
  required?: boolean;
  secret?: boolean;
  /** Takes the focus when it appears. */
  focused?: boolean;
  /** Makes it a text area. */
  rows?: number;
}

export function Field({ label, initial, hint, secret, focused, rows, ...rest }: FieldProps): JSX.Element {
  const id = useId();
  // The `autofocus` attribute acts once for each page load, and so not after signing out.
  useLayoutEffect(() => {
    if (focused) document.getElementById(id)?.focus();
  }, []);
  const shared = { ...rest, id, defaultValue: initial, spellcheck: false, 'aria-describedby': hint && `${id}-hint` };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {rows ? (
        <textarea {...shared} rows={rows} />
      ) : secret ? (
        <input {...shared} type="password" autocomplete="current-password" />
      ) : (
        <input {...shared} type="text" autocomplete="off" autocapitalize="off" />
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Tick({ label, name, initial }: { label: string; name: string; initial?: boolean }): JSX.Element {
  return (
    <label class="tick">
      <input type="checkbox" name={name} defaultChecked={initial} />
      {label}
    </label>
  );
}

interface DialogProps extends Pick<FormProps, 'submit' | 'danger' | 'run' | 'children'> {
  label: string;
  title: string;
  primary?: boolean;
}

/** A button that opens a form in a modal dialog. The browser holds the focus in it, and Escape closes it. */
export function DialogButton({ label, title, primary, run, ...form }: DialogProps): JSX.Element {
  const [open, setOpen] = useState(false);
  const dialog = useRef<HTMLDialogElement>(null);
  const close = (): void => dialog.current?.close();
  // The browser reports a close later than it happens, so the button can be pressed again in between.
  const show = (): void => (dialog.current ? dialog.current.showModal() : setOpen(true));
  useLayoutEffect(() => {
    if (open) dialog.current?.showModal();
  }, [open]);
  return (
    <>
      <button type="button" class={primary ? 'primary' : undefined} onClick={show}>
        {label}
      </button>
      {open && (
        <dialog ref={dialog} aria-label={title} onClose={() => setOpen(dialog.current?.open === true)}>
          <h2>{title}</h2>
          <Form {...form} cancel={close} run={(values) => run(values).then(close)} />
        </dialog>
      )}
    </>
  );
}

/** Names and patterns hold no comma and no white space, so either may part them. */
export function splitNames(text: string): string[] {
  return text.split(/[\s,]+/).filter((name) => name !== '');
}
