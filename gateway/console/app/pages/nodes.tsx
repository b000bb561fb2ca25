/** A cluster's nodes: what each holds, how far it is behind, and taking one out. */
import type { JSX } from 'preact';
import type { ClusterNode, NodeCopy, Stats } from '../../../../sdk/index.js';
import { percent, span } from '../../../codec/readable.js';
import type { Attempt } from '../action.js';
import type { History } from '../history.js';
import { type Loaded, useLoad } from '../loading.js';
import { Field, type Values } from '../parts/forms.js';
import { Badge, Card, Facts, Heading, type Tone } from '../parts/layout.js';
import { useRowDialog } from '../parts/row-dialog.js';
import { Await, Empty } from '../parts/states.js';
import { type Column, onePage, Table } from '../parts/table.js';
import { useSession } from '../session.js';

const REFRESH_MS = 2000;
const ROLES: Record<NodeCopy['role'], { tone: Tone; words: string }> = {
  owner: { tone: 'good', words: 'owns' },
  standby: { tone: 'neutral', words: 'standby for' },
  building: { tone: 'busy', words: 'building' },
  leaving: { tone: 'warning', words: 'handing over' },
};

function shortSpan(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)}ms` : span(ms);
}

function State({ state, problem, draining, copies }: ClusterNode): JSX.Element {
  if (draining && copies?.length === 0) {
    return (
      <>
        <Badge>drained</Badge>
        <small>Stop it, destroy its folder, and then retire it.</small>
      </>
    );
  }
  if (problem === undefined && draining) return <Badge tone="busy">draining</Badge>;
  if (problem === undefined) return <Badge tone="good">ready</Badge>;
  return (
    <>
      {state === 'up' ? <Badge tone="warning">not ready</Badge> : <Badge tone="danger">{state}</Badge>}
      <small>{problem}</small>
    </>
  );
}

function Holdings({ copies, partitions, control }: ClusterNode): JSX.Element {
  // A node that does not answer is still known by what it owns.
  const held = copies ?? partitions.map((partition) => ({ partition, role: 'owner' as const, progress: 1 }));
  return (
    <div class="badges">
      {control && <Badge tone="good">owns control</Badge>}
      {held.map(({ partition, role, progress }) => (
        <Badge key={partition} tone={ROLES[role].tone}>
          {ROLES[role].words} {partition}
          {role === 'building' && ` (${percent(progress)})`}
        </Badge>
      ))}
      {!control && held.length === 0 && '–'}
    </div>
  );
}

const COLUMNS: Column<ClusterNode>[] = [
  {
    title: 'Node',
    cell: ({ id, url, self }) => (
      <>
        <span class="name">{id}</span> {self && <Badge>this one</Badge>}
        <small>{url}</small>
      </>
    ),
  },
  { title: 'State', cell: (node) => <State {...node} /> },
  { title: 'Partitions', cell: (node) => <Holdings {...node} /> },
  { title: 'Behind Kafka', cell: ({ lagMs }) => (typeof lagMs === 'number' ? shortSpan(lagMs) : '–'), figure: true },
];

export function Nodes({ history }: { history: Loaded<History> }): JSX.Element {
  const alone = (
    <Card>
      <Empty title="This gateway runs alone">Gateways that are started on Kafka form a cluster of nodes.</Empty>
    </Card>
  );
  return (
    <>
      <Heading title="Nodes" about="The gateways of the cluster, and the partitions that each holds." />
      <Await loaded={history}>
        {({ stats }) =>
          stats.cluster ? (
            <>
              <NodeList />
              <ThisNode {...stats.cluster} />
            </>
          ) : (
            alone
          )
        }
      </Await>
    </>
  );
}

function NodeList(): JSX.Element {
  const { client } = useSession();
  const { button, dialog } = useRowDialog();
  const loaded = useLoad((signal) => client.nodes.list({ signal }), [client], REFRESH_MS);
  const retire = async (id: string, { confirmation }: Values, { signal, send }: Attempt): Promise<void> => {
    if (confirmation.trim() !== id) throw new Error(`Type "${id}" to confirm. The node has not been retired.`);
    await send(client, () => client.nodes.retire(id, { signal }));
    loaded.reload();
  };
  const drainButton = ({ id }: ClusterNode): JSX.Element =>
    button('Drain', {
      title: `Drain ${id}`,
      submit: 'Drain node',
      children: <p>It hands each partition over once another node has built a copy. Restarting it undoes this.</p>,
      run: (_values, { signal, send }) => send(client, () => client.nodes.drain(id, { signal })).then(loaded.reload),
    });
  const retireButton = ({ id }: ClusterNode): JSX.Element =>
    button('Retire', {
      title: `Retire ${id}`,
      submit: 'Retire node',
      children: (
        <>
          <p class="notice warning">
            Receipts will say “erased” without waiting for this node, whatever its data folder holds. Destroy that
            folder first.
          </p>
          <Field label="Type the node's id" name="confirmation" required />
        </>
      ),
      run: (values, attempt) => retire(id, values, attempt),
    });
  const action = (node: ClusterNode): JSX.Element | false =>
    node.state === 'up' ? !node.draining && drainButton(node) : retireButton(node);
  const nodes = loaded.data?.nodes;
  const hasLost = nodes?.some(({ state }) => state === 'unreachable');
  return (
    <Card>
      <Table
        pages={onePage(loaded, nodes)}
        columns={[...COLUMNS, { title: 'Action', cell: action, figure: true }]}
        keyOf={({ id }) => id}
        empty={<Empty title="No node has registered yet" />}
      />
      {hasLost && <p class="footnote">Erasure waits for an unreachable node until it is back or retired.</p>}
      {dialog}
    </Card>
  );
}

/** These figures need no answer from Kafka, so they are there when the list is not. */
function ThisNode(cluster: NonNullable<Stats['cluster']>): JSX.Element {
  const { node, kafkaReachable, clockSkewMs, differingSettings } = cluster;
  const facts = {
    Node: <code>{node}</code>,
    Kafka: <Badge tone={kafkaReachable ? 'good' : 'danger'}>{kafkaReachable ? 'reachable' : 'unreachable'}</Badge>,
    Clock: `${shortSpan(Math.abs(clockSkewMs))} ${clockSkewMs < 0 ? 'behind' : 'ahead of'} the cluster's`,
    'Settings that differ between nodes':
      differingSettings.length > 0 ? <Badge tone="warning">{differingSettings.join(', ')}</Badge> : 'none',
  };
  return (
    <Card title="The node that serves this page">
      <Facts facts={facts} />
    </Card>
  );
}
