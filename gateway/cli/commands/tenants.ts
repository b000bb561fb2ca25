/** `topicmux tenants`, for the admin key. */
import type { Command } from 'commander';
import type { DescribedTenant, TenantConfig, TenantInfo } from '../../../sdk/protocol/api.js';
import type { Traffic } from '../../../sdk/protocol/traffic.js';
import * as readable from '../../codec/readable.js';
import { parseSize } from '../../codec/units.js';
import { remarkUnreachable } from '../client/output.js';
import { route } from '../client/remote.js';
import { action, clientCommand, type ListOptions, listCommand, type Session, subcommand } from '../client/session.js';
import { checked, confirm, orUnlimited, wholeNumber } from '../client/usage.js';
import { type EraseFlags, requestDeletion, withEraseFlags } from './delete.js';

interface QuotaFlags {
  topics?: string;
  storedBytes?: string;
  messagesPerSecond?: string;
  bytesPerSecond?: string;
  connections?: string;
  subjectMessagesPerSecond?: string;
  subjectBytesPerSecond?: string;
  subjectConnections?: string;
  suspended?: boolean;
}

export function addTenantsCommand(program: Command): void {
  const tenants = clientCommand(program, 'tenants', 'list, create, limit and delete tenants');
  listCommand(tenants, 'list tenants').action(action(list));
  subcommand(tenants, 'get <tenant>', "show a tenant's quotas and usage").action(action(get));
  subcommand(tenants, 'put <tenant>', 'create a tenant, or replace all of its quotas')
    .alias('create')
    .option('--topics <n>', 'the most topics')
    .option('--stored-bytes <size>', 'the most that it stores, such as 10GB')
    .option('--messages-per-second <n>', 'the fastest that it publishes')
    .option('--bytes-per-second <size>', 'the same, in bytes')
    .option('--connections <n>', 'the most sockets and streams')
    .option('--subject-messages-per-second <n>', "the fastest that one subject publishes (default: half the tenant's)")
    .option('--subject-bytes-per-second <size>', 'the same, in bytes')
    .option('--subject-connections <n>', "the most that one subject has open (default: half the tenant's)")
    .option('--suspended', 'let it read but not write')
    .action(action(put));
  subcommand(tenants, 'suspend <tenant>', 'let a tenant read but not write; its quotas stay').action(suspension(true));
  subcommand(tenants, 'resume <tenant>', 'let it write again').action(suspension(false));
  withEraseFlags(subcommand(tenants, 'delete <tenant>', 'delete a tenant and all that it has')).action(action(remove));
}

function describe({ remote }: Session, tenant: string): Promise<DescribedTenant> {
  return remote.call('GET', route`/v1/tenants/${tenant}`);
}

function stateOf({ suspended }: TenantInfo): string {
  return suspended ? 'suspended' : 'active';
}

function usageOf({ usage }: DescribedTenant): string {
  const { counted, bytes } = readable;
  return `${counted(usage.topics, 'topic')}, ${bytes(usage.storedBytes)} stored, ${counted(usage.connections, 'connection')}`;
}

function trafficOf({ messages, bytes }: Traffic): string {
  return `${readable.counted(messages, 'message')}, ${readable.bytes(bytes)}`;
}

function fieldsOf(info: TenantInfo): Record<string, string> {
  return {
    Tenant: info.tenant,
    State: stateOf(info),
    Created: readable.time(info.createdAt),
    Quotas: readable.quotas(info.quotas),
  };
}

function list(session: Session, flags: ListOptions): Promise<void> {
  return session.list<'tenants', TenantInfo>(flags, {
    path: '/v1/tenants',
    name: 'tenants',
    empty: 'No tenants.',
    columns: [
      { title: 'tenant', value: ({ tenant }) => tenant },
      { title: 'state', value: stateOf },
      { title: 'created', value: ({ createdAt }) => readable.time(createdAt) },
      { title: 'quotas', value: ({ quotas }) => readable.quotas(quotas) },
    ],
  });
}

async function get(session: Session, tenant: string): Promise<void> {
  const info = await describe(session, tenant);
  remarkUnreachable(info);
  const { published, delivered } = info.usage;
  const traffic = { Published: trafficOf(published), Delivered: trafficOf(delivered) };
  await session.show(info, { ...fieldsOf(info), Usage: usageOf(info), ...traffic });
}

async function save(session: Session, tenant: string, body: TenantConfig): Promise<void> {
  const info = await session.remote.call<TenantInfo>('PUT', route`/v1/tenants/${tenant}`, { body });
  await session.show(info, fieldsOf(info));
}

/** A subject's quota cannot be "unlimited": without one, the subject gets half of its tenant's. */
function ifGiven<T>(text: string | undefined, parse: (text: string) => T): T | undefined {
  return text === undefined ? undefined : parse(text);
}

function put(session: Session, tenant: string, flags: QuotaFlags): Promise<void> {
  const quotas = {
    topics: orUnlimited(flags.topics, wholeNumber('--topics')),
    storedBytes: orUnlimited(flags.storedBytes, checked(parseSize, '--stored-bytes')),
    messagesPerSecond: orUnlimited(flags.messagesPerSecond, wholeNumber('--messages-per-second')),
    bytesPerSecond: orUnlimited(flags.bytesPerSecond, checked(parseSize, '--bytes-per-second')),
    connections: orUnlimited(flags.connections, wholeNumber('--connections')),
    perSubject: {
      messagesPerSecond: ifGiven(flags.subjectMessagesPerSecond, wholeNumber('--subject-messages-per-second')),
      bytesPerSecond: ifGiven(flags.subjectBytesPerSecond, checked(parseSize, '--subject-bytes-per-second')),
      connections: ifGiven(flags.subjectConnections, wholeNumber('--subject-connections')),
    },
  };
  return save(session, tenant, { quotas, suspended: flags.suspended });
}

function suspension(suspended: boolean): (this: Command, tenant: string) => Promise<void> {
  return action(async (session, tenant: string) => {
    await save(session, tenant, { quotas: (await describe(session, tenant)).quotas, suspended });
  });
}

async function remove(session: Session, tenant: string, flags: EraseFlags): Promise<void> {
  await confirm(
    flags.yes,
    async () => `This deletes the tenant ${tenant} and its keys: ${usageOf(await describe(session, tenant))}.`,
  );
  await requestDeletion(session, route`/v1/tenants/${tenant}`, {}, flags);
}
