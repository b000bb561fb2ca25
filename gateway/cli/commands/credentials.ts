/** `topicmux keys` and `topicmux token`. A new secret is all that goes to standard output, for `$(...)` to take. */
import type { Command } from 'commander';
import type { Grants, KeyInfo, Operations } from '../../../sdk/protocol/api.js';
import * as readable from '../../codec/readable.js';
import { printLines } from '../client/output.js';
import { route } from '../client/remote.js';
import { action, clientCommand, type ListOptions, listCommand, type Session, subcommand } from '../client/session.js';
import { listed, UsageError } from '../client/usage.js';

const GRANTS: Record<keyof Grants, string> = {
  publish: 'may publish to these topics or patterns',
  subscribe: 'may read these',
  manage: 'may create and configure these',
  delete: 'may delete these',
  consume: 'may consume from these groups',
  consumeAcrossTenants: 'may consume from these groups over all tenants',
};

export function addCredentialCommands(program: Command): void {
  const keys = clientCommand(program, 'keys', 'list, create and revoke the keys of --tenant');
  listCommand(keys, 'list keys').action(action(listKeys));
  withGrants(subcommand(keys, 'create', 'create a key; with no grants it has its whole tenant'))
    .option('--name <name>', 'what it is for')
    .action(action(createKey));
  subcommand(keys, 'revoke <id>', 'revoke a key, and the tokens made from it').action(action(revokeKey));

  withGrants(clientCommand(program, 'token <subject>', 'make a short-lived token for a browser or a device'))
    .option('--member', "may also use the subject's memberships")
    .option('--ttl <duration>', 'how long it lasts, at most 24h', '1h')
    .option('--revoke', "instead, revoke the subject's tokens so far")
    .action(action(token));
}

function withGrants(command: Command): Command {
  for (const [name, help] of Object.entries(GRANTS)) {
    command.option(`--${name.replace(/[A-Z]/g, '-$&').toLowerCase()} <list>`, help, listed);
  }
  return command;
}

function grantsOf(flags: Grants): Grants | undefined {
  const given = Object.entries(flags).filter(([name]) => Object.hasOwn(GRANTS, name));
  return given.length > 0 ? Object.fromEntries(given) : undefined;
}

function keysOf({ remote }: Session): string {
  return route`/v1/tenants/${remote.tenant}/keys`;
}

function listKeys(session: Session, flags: ListOptions): Promise<void> {
  return session.list<'keys', KeyInfo>(flags, {
    path: keysOf(session),
    name: 'keys',
    empty: 'No keys. Make one with: topicmux keys create',
    columns: [
      { title: 'id', value: ({ id }) => id },
      { title: 'name', value: ({ name }) => name ?? '-' },
      { title: 'created', value: ({ createdAt }) => readable.time(createdAt) },
      { title: 'grants', value: ({ grants }) => readable.grants(grants) },
    ],
  });
}

async function createKey(session: Session, flags: Grants & { name?: string }): Promise<void> {
  const body = { name: flags.name, grants: grantsOf(flags) };
  const made = await session.remote.call<KeyInfo & { key: string }>('POST', keysOf(session), { body });
  await session.done(made, `Created the key ${made.id}, with ${readable.grants(made.grants)}. It is shown only now.`);
  if (!session.json) await printLines([made.key]);
}

async function revokeKey(session: Session, id: string): Promise<void> {
  const key = await session.remote.call<KeyInfo>('DELETE', keysOf(session) + route`/${id}`);
  await session.done(key, `Revoked the key ${key.id}, and the tokens made from it.`);
}

async function token(
  session: Session,
  subject: string,
  flags: Grants & { ttl: string; member?: boolean; revoke?: boolean },
): Promise<void> {
  const grants = grantsOf(flags);
  if (flags.revoke) {
    if (grants || flags.member)
      throw new UsageError("--revoke ends all of the subject's tokens. Leave the grants out.");
    const answer = await session.remote.call<object>('DELETE', '/v1/tokens', { query: { subject } });
    return session.done(answer, `Revoked the tokens of ${subject}.`);
  }
  if (!grants && !flags.member) {
    throw new UsageError("A token needs a grant, such as --subscribe 'chat.*' or --publish chat.lobby, or --member.");
  }
  const body = { subject, ttl: flags.ttl, grants, member: flags.member };
  const made = await session.remote.call<Operations['tokens.create']['response']>('POST', '/v1/tokens', { body });
  await session.done(made, `This token lasts until ${readable.time(made.expiresAt)}.`);
  if (!session.json) await printLines([made.token]);
}
