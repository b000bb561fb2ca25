/**
 * Importing an exact export, in one request or in parts.
 *
 * Invariant: from its first line to its last, the tenant is `importing` and takes no other write. So a message whose
 * offset its topic has passed can only be one that an earlier attempt stored.
 */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { ImportState } from '../../../sdk/protocol/exact-export.js';
import type { FactChange } from '../../../storage/api/control.js';
import { LAST_EPOCH } from '../../../storage/api/groups.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import type { ControlPlane } from '../control/control-plane.js';
import {
  type FactSpace,
  GROUPS,
  IMPORTED_GROUPS,
  IMPORTED_POLICIES,
  IMPORTS,
  type ImportFact,
  POLICIES,
  TENANTS,
  VIEWS,
} from '../control/facts.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Count, Strict } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { missingTenant } from '../tenants/tenants.js';
import { requireWholeTenant } from './access.js';
import type { Line } from './lines.js';
import { type Items, parseHeader, parseLines } from './parse.js';
import { Restore } from './restore.js';

const IMPORT = {
  path: '/v1/import',
  access: 'tenant',
  response: Type.Object({
    complete: Type.Boolean(),
    nextLine: Count,
    messages: Count,
    tenantSettingsSkipped: Type.Optional(Type.Literal(true)),
  }),
} as const;

export function importOperations(plane: ControlPlane): Operation[] {
  const alone = async (
    caller: Caller,
    work: (own: TenantImport) => Promise<ImportFact>,
  ): Promise<{ body: ImportState }> => {
    requireWholeTenant(caller);
    plane.quotas.requireWritable(caller, { importing: true });
    const { id } = caller.tenant;
    if (plane.importing.has(id)) {
      const message = 'Another request of this import is under way. Send one at a time.';
      throw new TopicmuxError('rate_limited', message, { retryAfterMs: 500 });
    }
    plane.importing.add(id);
    try {
      const { complete, nextLine, messages, tenantSettingsSkipped } = await work(new TenantImport(plane, caller));
      return { body: { complete, nextLine, messages, tenantSettingsSkipped } };
    } finally {
      plane.importing.delete(id);
    }
  };

  return [
    defineOperation({
      ...IMPORT,
      name: 'import.put',
      method: 'POST',
      summary: 'Import an exact export, or a part of one, into an empty tenant',
      query: Strict({
        line: Type.Optional(
          Type.Integer({ minimum: 2, description: "The number, in the export, of the body's second line." }),
        ),
        more: Type.Optional(Type.Boolean({ description: 'Whether more parts follow.' })),
      }),
      body: Type.String(),
      textBody: 'application/x-ndjson',
      run: ({ caller, query, body }) => alone(caller, (own) => own.take(body, query.line ?? 2, query.more ?? false)),
    }),
    defineOperation({
      ...IMPORT,
      name: 'import.abandon',
      method: 'DELETE',
      summary: 'Give up an import that is not complete, and keep the topics that it has stored',
      run: ({ caller }) => alone(caller, (own) => own.abandon()),
    }),
  ];
}

class TenantImport {
  readonly #plane: ControlPlane;
  readonly #caller: Caller;
  readonly #tenant: number;

  constructor(plane: ControlPlane, caller: Caller) {
    this.#plane = plane;
    this.#caller = caller;
    this.#tenant = caller.tenant.id;
  }

  async take(body: string, firstLine: number, more: boolean): Promise<ImportFact> {
    const [first, ...lines] = body.trimEnd().split('\n');
    const header = parseHeader(first);
    const known = await this.#find(header);
    if (known?.complete) return known;
    const nextLine = known?.nextLine ?? 2;
    if (firstLine > nextLine)
      throw invalidRequest(`The import has got to line ${nextLine}. Send the lines from there.`);
    const items = await parseLines(this.#plane, this.#caller, lines.slice(nextLine - firstLine), nextLine);
    const last = items.at(-1);
    if (!more && last?.type !== 'end') {
      throw invalidRequest('The export is cut short: its last line is missing. Copy it or make it again.');
    }
    const messages = items.filter(({ type }) => type === 'message').length;
    this.#plane.quotas.admit(this.#caller, messages, body.length, { importing: true });

    const before = known ?? (await this.#begin(header));
    const restore = new Restore(this.#plane, this.#caller, header.createdAt);
    await restore.store(items);
    const after = { ...before, nextLine: nextLine + items.length, messages: before.messages + messages };
    if (last?.type === 'end') return this.#complete(after, last);
    await restore.write([IMPORTS.set(this.#tenant, '', after)]);
    return after;
  }

  async abandon(): Promise<ImportFact> {
    const { store, audit, intents } = this.#plane;
    const tenant = this.#tenant;
    const fact = IMPORTS.get(store.control, tenant, '');
    if (!fact || fact.complete) throw new TopicmuxError('not_found', 'No import into this tenant is under way.');
    // Its groups go one by one, so after a failure here the file could no longer complete it.
    await this.#commit('import.abandon', () => [IMPORTS.set(tenant, '', { ...fact, id: '' })]);
    for (const { key, value } of this.#all(IMPORTED_GROUPS)) {
      await audit.commit(this.#caller, { action: 'groups.delete', target: { kind: 'group' }, label: key }, (event) => [
        IMPORTED_GROUPS.remove(tenant, key),
        intents.prepare(
          event,
          { kind: 'group', group: value.id, epoch: LAST_EPOCH },
          intents.partitionsFor(tenant, ['**']),
        ),
      ]);
    }
    const policies = this.#all(IMPORTED_POLICIES).map(({ key }) => IMPORTED_POLICIES.remove(tenant, key));
    await store.control.write([...policies, ...this.#ending()]);
    return fact;
  }

  /** The import of this export, if there has been one. Throws unless that can go on, or a new one can begin. */
  async #find({ id }: Line<'export'>): Promise<ImportFact | undefined> {
    const fact = IMPORTS.get(this.#plane.store.control, this.#tenant, '');
    if (fact && !fact.complete) {
      if (fact.id === id) return fact;
      const other = `another export, made of ${quote(fact.tenant)} at ${new Date(fact.createdAt).toISOString()}`;
      const advice = 'Finish it with that file, or give it up with "topicmux import --abandon"';
      throw new TopicmuxError('conflict', `The tenant is in the middle of importing ${other}. ${advice}.`);
    }
    const refusal = await this.#refusalUnlessEmpty();
    if (refusal && fact?.id !== id) throw refusal;
    return refusal && fact;
  }

  async #refusalUnlessEmpty(): Promise<TopicmuxError | undefined> {
    const { control, partitions } = this.#plane.store;
    const tenant = this.#tenant;
    const topics = await Promise.all(partitions.map((each) => each.listTopics(tenant, { prefix: '', limit: 1 })));
    const [found] = [
      ...topics.flat().map(({ topic }) => `the topic ${quote(topic)}`),
      ...GROUPS.list(control, tenant, { limit: 1 }).map(({ key }) => `the group ${quote(key)}`),
      ...POLICIES.list(control, tenant, { limit: 1 }).map(({ key }) => `a policy for ${quote(key)}`),
      ...VIEWS.list(control, tenant, { limit: 1 }).map(({ key }) => `the view ${quote(key)}`),
    ];
    if (found === undefined) return undefined;
    const problem = `The tenant ${quote(this.#caller.tenant.name)} is not empty: it has ${found}`;
    return new TopicmuxError(
      'conflict',
      `${problem}. An exact export needs one with no topics, groups, policies or views.`,
    );
  }

  async #begin({ id, tenant, createdAt }: Line<'export'>): Promise<ImportFact> {
    const fact = { id, tenant, createdAt, nextLine: 2, messages: 0, complete: false };
    await this.#commit('import.begin', () => [IMPORTS.set(this.#tenant, '', fact), this.#change({ importing: true })]);
    // A write may have come between the first look and the commit.
    const refusal = await this.#refusalUnlessEmpty();
    if (!refusal) return fact;
    await this.#plane.store.control.write(this.#ending());
    throw refusal;
  }

  /** One commit starts the groups, the policies and the schedule. */
  async #complete(progress: ImportFact, { quotas, suspended }: Items['end']): Promise<ImportFact> {
    const { intents } = this.#plane;
    const tenant = this.#tenant;
    const settings = this.#caller.kind === 'admin' ? { quotas, suspended } : undefined;
    const skipped = !settings && (suspended || Object.keys(quotas).length > 0);
    const fact = { ...progress, complete: true, tenantSettingsSkipped: skipped || undefined };
    const move = <T>(from: FactSpace<T>, to: FactSpace<T>): FactChange[] =>
      this.#all(from).flatMap(({ key, value }) => [from.remove(tenant, key), to.set(tenant, key, value)]);
    const { number } = await this.#commit('import.complete', (event) => [
      ...move(IMPORTED_POLICIES, POLICIES),
      ...move(IMPORTED_GROUPS, GROUPS),
      IMPORTS.set(tenant, '', fact),
      this.#change({ ...settings, importing: undefined }),
      intents.prepare(event, { kind: 'review', pattern: '**' }, intents.partitionsFor(tenant, ['**'])),
    ]);
    await intents.applied(number);
    return fact;
  }

  #ending(): FactChange[] {
    return [IMPORTS.remove(this.#tenant, ''), this.#change({ importing: undefined })];
  }

  #change(changes: object): FactChange {
    const fact = TENANTS.get(this.#plane.store.control, this.#tenant, '');
    if (!fact) throw missingTenant(this.#caller.tenant.name);
    return TENANTS.set(this.#tenant, '', { ...fact, ...changes });
  }

  #commit(action: string, changesOf: Parameters<ControlPlane['audit']['commit']>[2]): Promise<{ number: number }> {
    const target = { kind: 'tenant', tenant: this.#caller.tenant.name } as const;
    return this.#plane.audit.commit(this.#caller, { action, target }, changesOf);
  }

  #all<T>(space: FactSpace<T>): { key: string; value: T }[] {
    return [...space.scan(this.#plane.store.control, this.#tenant)].flat();
  }
}
