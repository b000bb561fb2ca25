/**
 * The settings that a partition's owner applies for everyone. A request's outcome must not depend on which node is the
 * owner. So while nodes differ in a setting, all use the safest value, such as the longest retention. The
 * settings for an identity provider have no safest value, so each node keeps its own, and a difference is only
 * reported.
 *
 * Invariant: the values in force follow from the registered nodes alone, stopped ones included. So they are the same on
 * every node that has read as far, and a rolling restart changes them once.
 */

import { createHash } from 'node:crypto';
import type { RegisteredNode } from '../../../storage/api/replication.js';
import type { StoreSettings } from '../../../storage/api/settings.js';
import type { CoreConfig, ProviderConfig } from '../../core/api/config.js';
import type { ClusterConfig } from '../config.js';

type NodeConfig = CoreConfig & { cluster?: ClusterConfig };
type Note = Pick<RegisteredNode, 'id' | 'settings'>;
type Window = StoreSettings['compactionWindow'];
const MINUTES_PER_DAY = 1440;

/** No window is 0, so any window prevails over none. */
function packWindow(window: Window): number {
  return window ? window.startMinute * MINUTES_PER_DAY + window.endMinute : 0;
}

function unpackWindow(packed: number): Window {
  if (packed === 0) return undefined;
  return { startMinute: Math.floor(packed / MINUTES_PER_DAY), endMinute: packed % MINUTES_PER_DAY };
}

interface Rule {
  read(config: NodeConfig): number;
  prevail(...values: number[]): number;
}

/** Nodes compare a hash of the setting. `prevail` is given this node's own value first. */
function providerRule(read: (provider: ProviderConfig) => unknown): Rule {
  const hashOf = (value: unknown): number =>
    createHash('sha256')
      .update(JSON.stringify([value]))
      .digest()
      .readUIntBE(0, 6);
  return { read: ({ provider }) => hashOf(provider && read(provider)), prevail: (own) => own };
}

/** The same for any order of the actions and of their patterns. */
function listGrants({ grants }: ProviderConfig): string[] {
  return Object.entries(grants)
    .flatMap(([action, patterns = []]) => patterns.map((pattern: string) => `${action} ${pattern}`))
    .sort();
}

const RULES = {
  dedupeWindow: { read: ({ store }) => store.dedupeWindowMs, prevail: Math.max },
  sessionRetention: { read: (config) => config.sessionRetentionMs, prevail: Math.max },
  recreateGuard: { read: (config) => config.recreateGuardMs, prevail: Math.max },
  receiptRetention: { read: (config) => config.receiptRetentionMs, prevail: Math.max },
  keyDeleteRetention: { read: ({ store }) => store.keyDeleteRetentionMs, prevail: Math.max },
  eraseWithin: { read: ({ store }) => store.eraseWithinMs, prevail: Math.min },
  compactionWindow: { read: ({ store }) => packWindow(store.compactionWindow), prevail: Math.max },
  standbys: { read: ({ cluster }) => cluster?.standbys ?? 0, prevail: Math.max },
  jwtIssuer: providerRule(({ issuer }) => issuer),
  jwtAudience: providerRule(({ audiences }) => audiences.toSorted()),
  jwtJwksUrl: providerRule(({ jwksUrl }) => jwksUrl),
  jwtSubjectClaim: providerRule(({ subjectClaim }) => subjectClaim),
  jwtTenantClaim: providerRule(({ tenantClaim }) => tenantClaim),
  jwtGrants: providerRule(listGrants),
} satisfies Record<string, Rule>;

type Name = keyof typeof RULES;
type Values = Record<Name, number>;
const NAMES = Object.keys(RULES) as Name[];

function valuesFrom(find: (name: Name) => number): Values {
  return Object.fromEntries(NAMES.map((name) => [name, find(name)])) as Values;
}

export interface Difference {
  flag: string;
  /** Those whose value is not this node's. */
  nodes: string[];
}

export class Agreement {
  /** What this node was started with. */
  readonly own: Values;
  readonly #flagOf: (name: Name) => string;
  #registered = (): readonly Note[] => [];
  #seen: readonly Note[] | undefined;
  #inForce: Values;
  #differences: Difference[] = [];

  constructor(config: NodeConfig, flagOf: (name: Name) => string) {
    this.own = this.#inForce = valuesFrom((name) => RULES[name].read(config));
    this.#flagOf = flagOf;
  }

  /** Until the node has registered, it goes by the values that were in force when it last ran. */
  resume(saved: Note | undefined): void {
    const notes = saved ? [saved] : [];
    this.follow(() => notes);
  }

  /** `registered` gives the same array for as long as no node's note has changed. */
  follow(registered: () => readonly Note[]): void {
    this.#registered = registered;
  }

  get inForce(): Values {
    return this.#compare();
  }

  get differences(): readonly Difference[] {
    this.#compare();
    return this.#differences;
  }

  /** The configuration with the values in force. They are getters, so read one when it is needed, and keep no copy. */
  applyTo<C extends CoreConfig>(config: C): C {
    const inForce = (): Values => this.inForce;
    // biome-ignore format: one setting to a line
    return {
      ...config,
      get sessionRetentionMs() { return inForce().sessionRetention; },
      get recreateGuardMs() { return inForce().recreateGuard; },
      get receiptRetentionMs() { return inForce().receiptRetention; },
      store: {
        ...config.store,
        get dedupeWindowMs() { return inForce().dedupeWindow; },
        get keyDeleteRetentionMs() { return inForce().keyDeleteRetention; },
        get eraseWithinMs() { return inForce().eraseWithin; },
        get compactionWindow() { return unpackWindow(inForce().compactionWindow); },
      },
    };
  }

  #compare(): Values {
    const nodes = this.#registered();
    if (nodes === this.#seen) return this.#inForce;
    const { own } = this;
    const valueAt = (node: Note, name: Name): number => node.settings?.[name] ?? own[name];
    this.#seen = nodes;
    this.#inForce = valuesFrom((name) => RULES[name].prevail(own[name], ...nodes.map((node) => valueAt(node, name))));
    this.#differences = NAMES.map((name) => ({
      flag: this.#flagOf(name),
      nodes: nodes.filter((node) => valueAt(node, name) !== own[name]).map(({ id }) => id),
    })).filter((difference) => difference.nodes.length > 0);
    return this.#inForce;
  }
}
