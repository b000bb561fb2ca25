/** Views: many topics, which Kafka's clients read as one. */
import type { JSX } from 'preact';
import type { View, ViewConfig } from '../../../../sdk/index.js';
import { visible } from '../../../../sdk/protocol/errors.js';
import type { Attempt } from '../action.js';
import { unlessMissing, usePages } from '../loading.js';
import { changedMeanwhile, DialogButton, Field, splitNames, type Values } from '../parts/forms.js';
import { Card, Heading, When } from '../parts/layout.js';
import { useRowDialog } from '../parts/row-dialog.js';
import { Empty } from '../parts/states.js';
import { type Column, PAGE_ROWS, Table } from '../parts/table.js';
import { linkTo } from '../route.js';
import { useMay, useSession } from '../session.js';

const REFRESH_MS = 5000;

const COLUMNS: Column<View>[] = [
  { title: 'View', cell: ({ view }) => <span class="name">{view}</span> },
  { title: 'Topics', cell: ({ topics }) => <code>{visible(topics.join(', '))}</code> },
  { title: 'Filter', cell: ({ filter }) => (filter === null ? '–' : <code>{visible(filter)}</code>) },
  { title: 'Created', cell: ({ createdAt }) => <When ms={createdAt} />, figure: true },
];

function ViewFields({ view }: { view?: View }): JSX.Element {
  return (
    <>
      <Field
        label="Topics or patterns"
        name="topics"
        initial={view?.topics.join(', ')}
        placeholder="orders.**"
        required
      />
      <Field label="Filter" name="filter" initial={view?.filter ?? undefined} placeholder="optional" rows={2} />
    </>
  );
}

function configOf({ topics, filter }: Values): ViewConfig {
  return { topics: splitNames(topics), filter: filter.trim() || null };
}

export function Views(): JSX.Element {
  const { client } = useSession();
  const { button, dialog } = useRowDialog();
  const pages = usePages(
    async (query) => {
      const { views, next } = await client.views.list({ ...query, limit: PAGE_ROWS });
      return { rows: views, next };
    },
    [client],
    REFRESH_MS,
  );
  const create = async (values: Values, { signal, send }: Attempt): Promise<void> => {
    const name = values.view.trim();
    await send(client, async () => {
      // Creating uses `put`, which would replace a view that already exists.
      if (await unlessMissing(client.views.get(name, { signal })))
        throw new Error(`The view "${name}" exists already. Edit it, or choose another name.`);
      await client.views.put(name, configOf(values), { signal });
    });
    pages.reload();
  };
  const edit = async (shown: View, values: Values, { signal, send }: Attempt): Promise<void> => {
    await send(client, async () => {
      const current = await client.views.get(shown.view, { signal });
      if (JSON.stringify(current) !== JSON.stringify(shown)) throw changedMeanwhile('the view');
      await client.views.put(shown.view, configOf(values), { signal });
    });
    pages.reload();
  };
  const actions = (view: View): JSX.Element => (
    <div class="actions">
      <a class="button" href={linkTo('live', view.topics.join(', '), { filter: view.filter ?? undefined })}>
        Follow live
      </a>
      {button('Edit', {
        title: `Edit ${view.view}`,
        submit: 'Save',
        children: (
          <>
            <ViewFields view={view} />
            <p>Its consumers keep their offsets, so they do not go back for the messages that this adds.</p>
          </>
        ),
        run: (values, attempt) => edit(view, values, attempt),
      })}
      {button('Delete', {
        title: `Delete ${view.view}`,
        submit: 'Delete view',
        danger: true,
        children: <p>Its consumers lose their offsets in it. Its topics and their messages stay.</p>,
        run: (_values, { signal, send }) =>
          send(client, () => client.views.delete(view.view, { signal })).then(pages.reload),
      })}
    </div>
  );
  return (
    <>
      <Heading title="Views" about="Each shows many topics to Kafka's clients as one.">
        <DialogButton
          label="New view"
          title="Create a view"
          submit="Create"
          primary
          hidden={!useMay('manage')}
          run={create}
        >
          <Field label="Name" name="view" placeholder="all-orders" required hint="The topic that consumers ask for." />
          <ViewFields />
        </DialogButton>
      </Heading>
      <Card>
        <Table
          pages={pages}
          columns={[...COLUMNS, { title: 'Actions', cell: actions, figure: true }]}
          keyOf={({ view }) => view}
          sight={{ what: 'views', by: ['manage'] }}
          empty={<Empty title="No views">With one, a Kafka consumer can read a million topics.</Empty>}
        />
      </Card>
      {dialog}
    </>
  );
}
