/** Forms. One that fails keeps what was typed, and shows the gateway's own words for what is wrong. */
import { type ComponentChildren, createContext, type JSX } from 'preact';
import { useContext, useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { visible } from '../../../../sdk/protocol/errors.js';
import { type Action, type Attempt, useAction } from '../action.js';
import { useSession } from '../session.js';
import { Problem } from './states.js';

/** By each field's name. A box that is not ticked is absent. */
export type Values = Record<string, string>;

interface FormProps {
  submit: string;
  danger?: boolean;
  run(values: Values, attempt: Attempt): Promise<unknown>;
  /** Shown until the form is first sent. */
  problem?: unknown;
  edited?: () => void;
  children?: ComponentChildren;
}

/** While a form is being sent its fields cannot change, so that they show what is sent. */
const Locked = createContext(false);

export function Form({ problem, ...form }: FormProps): JSX.Element {
  return <ActionForm {...form} action={useAction({ problem })} />;
}

function ActionForm(props: FormProps & { action: Action; cancel?: () => void }): JSX.Element {
  const { submit, danger, run, edited, children, action, cancel } = props;
  const busy = action.phase !== 'idle';
  const send = (event: Event): void => {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement)) as Values;
    action.start((attempt) => run(values, attempt));
  };
  // The gateway can answer between the two clicks of a double click, and between the repeats of a key that is held.
  const ignoreSecondClick = (event: MouseEvent): void => {
    if (event.detail > 1) event.preventDefault();
  };
  const ignoreHeldEnter = (event: KeyboardEvent): void => {
    if (event.key === 'Enter' && event.repeat && !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
  };
  return (
    <form class="form" onSubmit={send} onInput={edited} onKeyDown={ignoreHeldEnter}>
      <Locked.Provider value={busy}>{children}</Locked.Provider>
      <Problem error={action.error} />
      <div class="actions">
        {cancel && action.phase === 'sent' && <small role="status">Sent. It is too late to cancel.</small>}
        {cancel && (
          <button type="button" onClick={cancel} aria-disabled={action.phase === 'sent'}>
            Cancel
          </button>
        )}
        <button type="submit" class={danger ? 'danger' : 'primary'} aria-disabled={busy} onClick={ignoreSecondClick}>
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
  const readOnly = useContext(Locked);
  const shared = {
    ...rest,
    id,
    readOnly,
    defaultValue: initial,
    spellcheck: false,
    'aria-describedby': hint && `${id}-hint`,
  };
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

/** `choices` gives the words for each value. */
export function Choice(props: Pick<FieldProps, 'label' | 'name' | 'initial'> & { choices: Values }): JSX.Element {
  const { label, name, initial = '', choices } = props;
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} name={name} disabled={useContext(Locked)}>
        {Object.entries(choices).map(([value, words]) => (
          <option key={value} value={value} selected={value === initial}>
            {words}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Tick({ label, name, initial }: { label: string; name: string; initial?: boolean }): JSX.Element {
  return (
    <label class="tick">
      <input type="checkbox" name={name} defaultChecked={initial} disabled={useContext(Locked)} />
      {label}
    </label>
  );
}

/** What a change would cost. The user must press again, on a button that now says `submit`. */
export interface Warning {
  title: string;
  says: string[];
  submit: string;
}

interface DialogProps extends Pick<FormProps, 'submit' | 'danger' | 'run' | 'children'> {
  label: string;
  title: string;
  primary?: boolean;
  /** The tenant that a dangerous action is about, where that is not the one that the user is signed in to. */
  tenant?: string;
  /** Hides the button. A dialog that is open stays, since it may be waiting for its answer. */
  hidden?: boolean;
  /** Runs before `run`, and again whenever a field has changed since its warning. */
  review?(values: Values, signal: AbortSignal): Promise<Warning | undefined>;
}

/** A button that opens a form in a modal dialog. */
export function DialogButton({ label, primary, hidden, ...dialog }: DialogProps): JSX.Element {
  const [open, setOpen] = useState(false);
  return (
    <>
      {!hidden && (
        <button type="button" class={primary ? 'primary' : undefined} onClick={() => setOpen(true)}>
          {label}
        </button>
      )}
      {open && <Dialog {...dialog} closed={() => setOpen(false)} />}
    </>
  );
}

/** The browser holds the focus in it. Cancel and Escape close it only if nothing has been sent, or ever will be. */
export function Dialog(props: Omit<DialogProps, 'label'> & { closed(): void }): JSX.Element {
  const { title, tenant, review, run, closed, children, ...form } = props;
  const { client } = useSession();
  const dialog = useRef<HTMLDialogElement>(null);
  const action = useAction({ outlastsView: true });
  const [warning, setWarning] = useState<Warning>();
  const danger = form.danger || warning !== undefined;
  useLayoutEffect(() => dialog.current?.showModal(), []);
  // Warnings and errors appear above the buttons, which in a tall dialog may be out of sight.
  useLayoutEffect(() => {
    if (warning || action.error) dialog.current?.scrollTo({ top: dialog.current.scrollHeight });
  }, [warning, action.error]);
  const close = (): void => {
    dialog.current?.close();
    closed();
  };
  const cancel = (): void => {
    if (action.cancel()) close();
  };
  const proceed = async (values: Values, attempt: Attempt): Promise<void> => {
    const found = review && !warning ? await attempt.ask(client, () => review(values, attempt.signal)) : undefined;
    if (found) return setWarning(found);
    await run(values, attempt);
    close();
  };
  const requestClose = (event: Event): void => {
    event.preventDefault();
    cancel();
  };
  // A browser lets a page refuse only the first of two requests to close, so a dialog that must stay is shown again.
  const reopen = (): void => dialog.current?.showModal();
  return (
    <dialog ref={dialog} aria-label={title} onCancel={requestClose} onClose={reopen}>
      <h2>{title}</h2>
      <ActionForm
        submit={warning?.submit ?? form.submit}
        danger={danger}
        action={action}
        cancel={cancel}
        run={proceed}
        edited={() => setWarning(undefined)}
      >
        {danger && (
          <div class="notice warning">
            <span>
              Tenant: <strong>{tenant ?? client.tenant}</strong>
            </span>
          </div>
        )}
        {children}
        {warning && (
          <div class="notice warning caution" role="alert">
            <strong>{warning.title}</strong>
            {warning.says.map((sentence) => (
              <span key={sentence}>{visible(sentence)}</span>
            ))}
          </div>
        )}
      </ActionForm>
    </dialog>
  );
}

/** For a dialog that would replace what someone else has changed since it was opened. */
export function changedMeanwhile(what: string): Error {
  return new Error(`Someone else has changed ${what} meanwhile, so nothing was done. Cancel, and begin again.`);
}

/** Names and patterns hold no comma and no white space, so either may part them. */
export function splitNames(text: string): string[] {
  return text.split(/[\s,]+/).filter((name) => name !== '');
}

/**
 * Reads a count or a size as the console prints it, such as `1,000` or `1,023 KiB`. What is not plainly a number stays
 * text, for the gateway to read as a size or to refuse. So does `1,5`, whose comma parts no thousands.
 */
export function amountOf(typed: string): number | string {
  const text = typed.trim().replace(/^[1-9]\d{0,2}(,\d{3})+(?![\d,])/, (digits) => digits.replaceAll(',', ''));
  return /^\d+$/.test(text) ? Number(text) : text;
}
