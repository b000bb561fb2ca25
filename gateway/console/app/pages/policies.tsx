/** Policies: the settings of every topic that a pattern matches. */
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Policy } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import { normalizePattern } from '../../../../sdk/protocol/names.js';
import { removalsByPolicy } from '../../../codec/data-at-risk.js';
import { settings } from '../../../codec/readable.js';
import { configOf, settingsOf } from '../../../codec/settings.js';
import type { Attempt } from '../action.js';
import { unlessMissing, usePages } from '../loading.js';
import { changedMeanwhile, Dialog, Field, type Values, type Warning } from '../parts/forms.js';
import { Card, Heading } from '../parts/layout.js';
import { removalWarning, SettingFields, typedSettings } from '../parts/setting-fields.js';
import { Empty } from '../parts/states.js';
import { type Column, PAGE_ROWS, Table } from '../parts/table.js';
import { setParams, useParam } from '../route.js';
import { useMay, useSession } from '../session.js';

const REFRESH_MS = 5000;

/** A dialog is kept apart from its row, which a refresh may take away. It has no `policy` when it creates one. */
interface Task {
  policy?: Policy;
  deleting?: boolean;
}

export function Policies(): JSX.Element {
  const { client } = useSession();
  const manages = useMay('manage');
  const [task, setTask] = useState<Task>();
  const [typed, setTyped] = useParam('topic');
  // A name that is half typed ends in a dot.
  const topic = typed.trim().replace(/\.$/, '');
  const pages = usePages(
    async ({ after, signal }) => {
      if (topic) return { rows: (await client.topics.policies(topic, { signal })).policies, next: null };
      const { policies, next } = await client.policies.list({ after, signal, limit: PAGE_ROWS });
      return { rows: policies, next };
    },
    [client, topic],
    REFRESH_MS,
  );
  const columns: Column<Policy>[] = [
    { title: 'Pattern', cell: ({ pattern }) => <code>{visible(pattern)}</code> },
    { title: 'Settings', cell: settings },
    {
      title: 'Actions',
      figure: true,
      cell: (policy) => (
        <div class="actions">
          <button type="button" onClick={() => setTask({ policy })}>
            Edit
          </button>
          <button type="button" onClick={() => setTask({ policy, deleting: true })}>
            Delete
          </button>
        </div>
      ),
    },
  ];
  const empty = topic ? (
    <Empty title="No policy matches">The topic “{visible(topic)}” has only its own settings.</Empty>
  ) : (
    <Empty title="No policies">Without one, a topic keeps every message unless its own settings say otherwise.</Empty>
  );
  const about = topic
    ? 'Most specific first. Each setting comes from the topic itself, or else from the first policy here that has it.'
    : 'Settings for every topic that matches a pattern, present and future.';
  return (
    <>
      <Heading title="Policies" about={about}>
        <input
          type="search"
          aria-label="Which apply to the topic"
          placeholder="Which apply to the topic…"
          spellcheck={false}
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        {manages && (
          <button type="button" class="primary" onClick={() => setTask({})}>
            New policy
          </button>
        )}
      </Heading>
      <Card>
        <Table
          pages={pages}
          columns={columns}
          keyOf={({ pattern }) => pattern}
          empty={empty}
          sight={topic ? undefined : { what: 'policies', by: ['manage'] }}
        />
      </Card>
      {task && <Change {...task} changed={pages.reload} closed={() => setTask(undefined)} />}
    </>
  );
}

function Change({ policy, deleting, changed, closed }: Task & { changed(): void; closed(): void }): JSX.Element {
  const session = useSession();
  const { client } = session;
  const patternOf = (values: Values): string => policy?.pattern ?? normalizePattern(values.pattern.trim());
  /** `put` replaces whatever is there, and a warning holds only for the settings that it was worked out from. */
  const requireUnchanged = async (pattern: string, signal: AbortSignal): Promise<void> => {
    const now = await unlessMissing(client.policies.get(pattern, { signal }));
    if (JSON.stringify(now) === JSON.stringify(policy)) return;
    throw policy ? changedMeanwhile('this policy') : new Error(`"${pattern}" has a policy already. Edit that one.`);
  };
  const review = async (values: Values, signal: AbortSignal): Promise<Warning | undefined> => {
    const change = { previous: policy && settingsOf(policy), next: deleting ? undefined : typedSettings(values) };
    await requireUnchanged(patternOf(values), signal);
    const says = await removalsByPolicy(session, patternOf(values), change, signal);
    return removalWarning(says, `${deleting ? 'Delete' : 'Save'} and remove data`);
  };
  const run = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const pattern = patternOf(values);
    await send(client, async () => {
      await requireUnchanged(pattern, signal);
      if (deleting) await client.policies.delete(pattern, { signal });
      else await client.policies.put(pattern, configOf(typedSettings(values)), { signal });
    });
    // A search could hide the new policy.
    if (!policy) setParams({ topic: undefined });
    changed();
  };
  const shared = { review, run, closed };
  if (policy && deleting) {
    return (
      <Dialog {...shared} title={`Delete the policy ${visible(policy.pattern)}`} submit="Delete" danger>
        <p>Its topics stay, and inherit from the other policies that match them.</p>
      </Dialog>
    );
  }
  return (
    <Dialog {...shared} title={policy ? `Edit the policy ${visible(policy.pattern)}` : 'Create a policy'} submit="Save">
      {!policy && <Field label="Pattern" name="pattern" placeholder="logs.**" required />}
      <SettingFields own={policy ? settingsOf(policy) : {}} />
    </Dialog>
  );
}
