/** `topicmux top`: the busiest tenants and topics of the last minute. */
import { Argument, type Command } from 'commander';
import type { Busiest, BusyTenant, BusyTopic, Traffic } from '../../../sdk/protocol/traffic.js';
import { bytes, count } from '../../codec/readable.js';
import { type Column, printJson, remark, remarkUnreachable, TablePrinter } from '../client/output.js';
import { action, clientCommand, type Session } from '../client/session.js';
import { wholeNumber } from '../client/usage.js';

export function addTopCommand(program: Command): void {
  clientCommand(program, 'top', 'list the busiest topics or tenants of the last minute')
    .addArgument(new Argument('[of]', 'what to list').choices(['topics', 'tenants']).default('topics'))
    .option('--limit <n>', 'the most rows (default: 10)', wholeNumber('--limit', 1))
    .option('--all-tenants', 'with the admin key: the topics of every tenant')
    .action(action(top));
}

function columnsOf<Row>(title: string, trafficOf: (row: Row) => Traffic): Column<Row>[] {
  return [
    { title, value: (row) => count(trafficOf(row).messages), figure: true },
    { title: 'size', value: (row) => bytes(trafficOf(row).bytes), figure: true },
  ];
}

async function show<Row>({ json }: Session, rows: Row[], columns: Column<Row>[]): Promise<void> {
  if (json) return printJson(rows.map((row) => JSON.stringify(row)));
  if (rows.length === 0) remark('Nothing in the last minute.');
  await new TablePrinter(columns).print(rows);
}

async function top(session: Session, of: keyof Busiest, flags: { limit?: number; allTenants?: true }): Promise<void> {
  const query = { of, limit: flags.limit, tenants: flags.allTenants && of === 'topics' ? '*' : undefined };
  const answer = await session.remote.call<Busiest[keyof Busiest]>('GET', '/v1/stats/top', { query });
  remarkUnreachable(answer);
  const tenant: Column<BusyTenant | BusyTopic> = { title: 'tenant', value: (row) => row.tenant };
  const published = columnsOf<BusyTenant | BusyTopic>('published', (row) => row.published);
  if ('tenants' in answer) {
    const delivered = columnsOf<BusyTenant>('delivered', (row) => row.delivered);
    return show<BusyTenant>(session, answer.tenants, [tenant, ...published, ...delivered]);
  }
  const topic: Column<BusyTopic> = { title: 'topic', value: (row) => row.topic };
  await show<BusyTopic>(session, answer.topics, [...(flags.allTenants ? [tenant] : []), topic, ...published]);
}
