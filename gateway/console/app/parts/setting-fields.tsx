/** The fields that a topic's settings and a policy share, and the warning before either removes data. */
import type { JSX } from 'preact';
import { LIMIT_NAMES, LIMITS, labelOf, type Settings, shown } from '../../../codec/settings.js';
import { amountOf, Choice, Field, type Values, type Warning } from './forms.js';

interface Props {
  own: Settings;
  /** For a topic: what its policies give it. Without this, the fields are a policy's. */
  inherited?: Settings;
}

function chosen(value: boolean | undefined): string {
  return value === undefined ? '' : value ? 'yes' : 'no';
}

export function SettingFields({ own, inherited }: Props): JSX.Element {
  const choices = (unset: string): Record<string, string> => ({ '': unset, yes: 'yes', no: 'no' });
  return (
    <>
      <p>Leave a setting empty to inherit it. Type “unlimited” to lift an inherited limit.</p>
      <div class="halves">
        {LIMIT_NAMES.map((name) => {
          const { label, example, write } = LIMITS[name];
          const amount = own[name];
          return (
            <Field
              key={name}
              label={label}
              name={name}
              initial={amount === undefined ? '' : amount === Infinity ? 'unlimited' : write(amount)}
              placeholder={`such as ${example}`}
              hint={inherited && `If empty: ${shown(name, inherited)}`}
            />
          );
        })}
        <Choice
          label={labelOf('compact')}
          name="compact"
          initial={chosen(own.compact)}
          choices={choices(inherited ? `inherit (${shown('compact', inherited)})` : 'inherit')}
        />
        {!inherited && (
          <Choice label="Auto-create" name="autoCreate" initial={chosen(own.autoCreate)} choices={choices('inherit')} />
        )}
      </div>
    </>
  );
}

/** From the fields of `SettingFields`. */
export function typedSettings(values: Values): Settings {
  const settings: Settings = {};
  for (const name of LIMIT_NAMES) {
    const { label, parse } = LIMITS[name];
    const typed = values[name].trim();
    if (typed === '') continue;
    settings[name] = typed.toLowerCase() === 'unlimited' ? Infinity : parse(amountOf(typed), label);
    if (settings[name] === 0) throw new Error(`${label} must be more than 0. For no limit, type "unlimited".`);
  }
  for (const name of ['compact', 'autoCreate'] as const) if (values[name]) settings[name] = values[name] === 'yes';
  return settings;
}

export function removalWarning(says: string[], submit: string): Warning | undefined {
  const title = 'This can remove data, which does not come back if you undo the change.';
  return says.length > 0 ? { title, says, submit } : undefined;
}
