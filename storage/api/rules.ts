/** Topic settings, and what a partition needs to know of tenants and policies. */
import type { StoredMessage } from './message.js';

/** An absent setting is inherited. `null` means unlimited. */
export interface TopicSettings {
  maxAgeMs?: number | null;
  maxMessages?: number | null;
  maxBytes?: number | null;
  compact?: boolean | null;
  idleTtlMs?: number | null;
  /** Only a policy sets this. */
  autoCreate?: boolean | null;
}

export interface TenantLimits {
  /** It goes into the headers of the tenant's records in Kafka. */
  name: string;
  maxTopics: number | undefined;
  maxStoredBytes: number | undefined;
  /** An exact import is unfinished. Meanwhile no scheduled message is appended, and a sealed topic takes them too. */
  importing?: boolean;
}

/** What the gateway pushes to storage. Undefined `limits` or `settings` remove the tenant or the policy. */
export type RuleChange =
  | { kind: 'tenant'; tenant: number; limits: TenantLimits | undefined }
  | { kind: 'policy'; tenant: number; pattern: string; settings: TopicSettings | undefined }
  | { kind: 'view'; tenant: number; name: string; exists: boolean }
  | { kind: 'clear' };

export interface TenantRules extends Omit<TenantLimits, 'name'> {
  /** Resolves the tenant's policies for one name. Undefined when it has none, which spares decoding the name. */
  policy?: (topic: string) => TopicSettings;
  /** The names of its views, if it has any. No topic can be created under one. */
  views?: ReadonlySet<string>;
}

/** A partition's view of what has been pushed. It reads this on the write path and during recovery. */
export interface Rules {
  /** Undefined for a tenant that does not exist, or no longer does. */
  tenant(id: number): TenantRules | undefined;
  /** The settings of every `$` topic. No policy reaches those, and they count towards no usage. */
  readonly reserved: TopicSettings;
  /**
   * Resolves once the partitions have the deletions that a crash or a restore left unfinished. Until then no scheduled
   * message is appended, since one of them may cover it.
   */
  readonly started?: Promise<void>;
  /**
   * Turns a group's filter, which was checked when the group was defined, into a test that never throws. If the test
   * cannot be evaluated on a message, it calls `onFailure` and returns false.
   */
  compileFilter?(source: string): (message: StoredMessage, onFailure?: () => void) => boolean;
}

/** For a log without topics, or one that is opened without a gateway. */
export const NO_RULES: Rules = { tenant: () => undefined, reserved: {} };

/** The part of a tenant's quota that tokens may not use: a tenth, rounded up, unless that would leave them nothing. */
export function keptForKeys(quota: number | undefined): number {
  return quota === undefined || quota <= 1 || quota === Infinity ? 0 : Math.ceil(quota / 10);
}

/** Resolves each setting alone: the first layer that has it wins. */
export function resolveSettings(layers: readonly TopicSettings[]): TopicSettings {
  const resolved: Record<string, unknown> = {};
  for (const layer of layers) {
    for (const [name, value] of Object.entries(layer)) {
      if (value !== undefined && !(name in resolved)) resolved[name] = value;
    }
  }
  return resolved;
}
