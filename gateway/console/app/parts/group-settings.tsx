/** Creating a group, and changing its settings. */
import type { JSX } from 'preact';
import type { GroupConfig, GroupDefinition } from '../../../../sdk/index.js';
import { quote, visible } from '../../../../sdk/protocol/errors.js';
import { covers } from '../../../../sdk/protocol/names.js';
import { count } from '../../../codec/readable.js';
import type { Attempt } from '../action.js';
import { unlessMissing } from '../loading.js';
import { goTo } from '../route.js';
import { useSession } from '../session.js';
import {
  amountOf,
  changedMeanwhile,
  Dialog,
  DialogButton,
  Field,
  splitNames,
  Tick,
  type Values,
  type Warning,
} from './forms.js';

function wholeNumber(typed: string, label: string): number | undefined {
  const amount = amountOf(typed);
  if (amount === '') return undefined;
  if (typeof amount === 'number' && amount > 0) return amount;
  throw new Error(`${label} must be a whole number of at least 1, not ${quote(typed)}.`);
}

/** An empty field gives the default. */
function configOf(values: Values): GroupConfig {
  const text = (name: string): string | undefined => values[name].trim() || undefined;
  const backoff = text('backoff');
  return {
    topics: splitNames(values.topics),
    filter: text('filter'),
    deadLetter: text('deadLetter'),
    ackWait: text('ackWait'),
    backoff: backoff === undefined ? undefined : backoff === 'none' ? [] : backoff.split(/\s*,\s*|\s+(?=\d)/),
    maxDeliveries: wholeNumber(values.maxDeliveries, 'Max deliveries'),
    maxInFlightPerTopic: wholeNumber(values.maxInFlightPerTopic, 'In flight per topic'),
  };
}

/** What each field begins with. */
function valuesOf(group: GroupDefinition): Values {
  return {
    topics: group.topics.join(', '),
    filter: group.filter ?? '',
    deadLetter: group.deadLetter ?? '',
    ackWait: group.ackWait,
    backoff: group.backoff.join(', ') || 'none',
    maxDeliveries: count(group.maxDeliveries),
    maxInFlightPerTopic: count(group.maxInFlightPerTopic),
  };
}

function GroupFields({ initial = {} }: { initial?: Values }): JSX.Element {
  const named = (name: string): { name: string; initial?: string } => ({ name, initial: initial[name] });
  return (
    <>
      <Field label="Topics or patterns" {...named('topics')} placeholder="orders.*" required />
      {/* A one-line field would drop a filter's line breaks, and so let a comment swallow the rest. */}
      <Field label="Filter" {...named('filter')} placeholder="optional" rows={2} />
      <Field label="Dead-letter topic" {...named('deadLetter')} hint="Without one, a message is retried for ever." />
      <Field
        label="Backoff"
        {...named('backoff')}
        placeholder="1s, 5s, 15s, 1m, 5m"
        hint="The pause after each failure, or “none”. The last one repeats."
      />
      <div class="halves">
        <Field label="Max deliveries" {...named('maxDeliveries')} placeholder="5" />
        <Field label="Ack wait" {...named('ackWait')} placeholder="30s" />
        <Field label="In flight per topic" {...named('maxInFlightPerTopic')} placeholder="1" />
      </div>
    </>
  );
}

export function NewGroup(): JSX.Element {
  const { client, role, login } = useSession();
  const create = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const name = values.group.trim();
    const from = values.from.trim() || undefined;
    const config: GroupConfig = { ...configOf(values), from, tenants: 'across' in values ? '*' : undefined };
    await send(client, async () => {
      // Creating uses `put`, which would replace the settings of a group that already exists.
      if (await unlessMissing(client.groups.get(name, { signal })))
        throw new Error(`The group "${name}" exists already. Choose another name.`);
      await client.groups.put(name, config, { signal });
    });
    goTo('groups', name);
  };
  return (
    <DialogButton label="New group" title="Create a group" submit="Create" primary run={create}>
      <div class="halves">
        <Field label="Name" name="group" required />
        <Field label="From" name="from" placeholder="earliest" hint="earliest, latest or a time" />
      </div>
      <GroupFields />
      {role === 'admin' && login.tenant === undefined && <Tick label="Over all tenants" name="across" />}
    </DialogButton>
  );
}

/** `group` is what the dialog was opened on. */
export function EditGroup(props: { group: GroupDefinition; changed(): void; closed(): void }): JSX.Element {
  const { group, changed, closed } = props;
  const { client } = useSession();
  const initial = valuesOf(group);
  const review = async (values: Values): Promise<Warning | undefined> => {
    const { topics, filter } = configOf(values);
    const dropped = group.topics.filter((old) => !topics.some((pattern) => covers(pattern, old)));
    const says = [
      dropped.length > 0 && `It no longer takes all of ${dropped.join(', ')}.`,
      filter !== undefined && filter !== group.filter?.trim() && 'It takes only what the new filter matches.',
    ].filter((sentence) => sentence !== false);
    const title = 'The group can pass over unfinished messages, and only a seek brings those back.';
    return says.length > 0 ? { title, says, submit: 'Save and pass over them' } : undefined;
  };
  const save = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const config = { ...configOf(values), tenants: group.tenants };
    await send(client, async () => {
      // `put` would undo someone else's change, and would create a deleted group again from its beginning.
      const now = await client.groups.get(group.group, { signal });
      if (JSON.stringify(valuesOf(now)) !== JSON.stringify(initial)) throw changedMeanwhile('this group');
      await client.groups.put(group.group, config, { signal });
    });
    changed();
  };
  return (
    <Dialog
      title={`Edit ${visible(group.group)}`}
      submit="Save"
      tenant={tenantsOf(group)}
      review={review}
      run={save}
      closed={closed}
    >
      <p>The group keeps its progress.</p>
      <GroupFields initial={initial} />
    </Dialog>
  );
}

/** What a dangerous dialog names in place of the tenant that the user is signed in to. */
export function tenantsOf(group: GroupDefinition | undefined): string | undefined {
  return group?.tenants && 'all tenants';
}
