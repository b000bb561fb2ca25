/** Figures and settings as people read them, rounded. The command line and the console share these words. */
import type { AuditEntry, Grants, PolicyConfig, ReceiptTarget, TenantQuotas } from '../../sdk/protocol/api.js';
import type { GroupDefinition, SeekPreview, StuckTopic } from '../../sdk/protocol/groups.js';
import type { KafkaGroupSummary, KafkaSeekPreview } from '../../sdk/protocol/kafka-groups.js';
import type { Member } from '../../sdk/protocol/members.js';

const BYTE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
const SPAN_UNITS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };

/** Takes the line breaks and indentation out of JSON text. A string cannot hold either, so no value changes. */
export function oneLine(json: string): string {
  return json.replace(/[\r\n\t][\r\n\t ]*/g, '');
}

export function count(value: number): string {
  return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ',');
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

export function bytes(value: number): string {
  let unit = 0;
  while (unit < BYTE_UNITS.length - 1 && value / 1024 ** unit >= 1023.5) unit++;
  const scaled = value / 1024 ** unit;
  return `${unit > 0 && scaled < 99.95 ? scaled.toFixed(1) : Math.round(scaled)} ${BYTE_UNITS[unit]}`;
}

export function percent(share: number): string {
  return `${Math.floor(100 * (Number.isFinite(share) ? share : 0) + 1e-9)}%`;
}

/** A length of time, in its largest whole unit. */
export function span(ms: number): string {
  const [name, size] = Object.entries(SPAN_UNITS).find(([, size]) => ms >= size) ?? ['s', 1000];
  return `${Math.max(0, Math.floor(ms / size))}${name}`;
}

/** In UTC, in the form that `from` takes. */
export function time(ms: number | null): string {
  return ms === null ? '-' : new Date(ms).toISOString().replace(/\.\d+Z$/, 'Z');
}

export function target(what: ReceiptTarget): string {
  switch (what.kind) {
    case 'topic':
      return `topic ${what.topic}`;
    case 'pattern':
      return `topics matching ${what.pattern}`;
    case 'key':
    case 'publisher':
      return `one ${what.kind}'s messages in ${what.topics.join(', ')}`;
    case 'message':
      return `message ${what.offset} of ${what.topic}`;
    case 'oldest':
      return `messages before ${what.before} of ${what.topic}`;
    case 'subject':
      return "one subject's tokens, memberships and messages";
    case 'tenant':
      return `tenant ${what.tenant}`;
    default:
      return JSON.stringify(what);
  }
}

export function auditTarget(what: AuditEntry['target']): string {
  const named = (kind: string, name: string | null): string =>
    name === null ? `a deleted ${kind}` : `${kind} ${name}`;
  switch (what.kind) {
    case 'topic':
      return named('topic', what.topic);
    case 'policy':
      return named('policy', what.pattern);
    case 'view':
      return named('view', what.view);
    case 'group':
      return named('group', what.group);
    case 'kafkaGroup':
      return named('Kafka group', what.group);
    case 'apiKey':
      return `key ${what.id} of ${what.tenant}`;
    case 'connection':
    case 'node':
    case 'receipt':
      return `${what.kind} ${what.id}`;
    case 'memberships':
      return `memberships: ${count(what.added)} added, ${count(what.removed)} removed`;
    case 'subject':
      return `the subject with the hash ${what.hash}`;
    default:
      return target(what);
  }
}

function listed(parts: (string | false)[], none: string): string {
  return parts.filter((part) => part !== false).join(', ') || none;
}

function bound<T>(name: string, value: T | null | undefined, show: (value: T) => string = String): string | false {
  return value !== undefined && `${name} ${value === null ? 'unlimited' : show(value)}`;
}

export function settings({ retention, compact, idleTtl, autoCreate }: PolicyConfig): string {
  const parts = [
    retention === null && 'retention unlimited',
    bound('max age', retention?.maxAge),
    bound('max messages', retention?.maxMessages, count),
    bound('max bytes', retention?.maxBytes, bytes),
    bound('idle TTL', idleTtl),
    compact !== undefined && (compact ? 'compacted by key' : 'not compacted'),
    autoCreate !== undefined && `auto-create ${autoCreate === false ? 'off' : 'on'}`,
  ];
  return listed(parts, 'inherited');
}

export function quotas(limits: TenantQuotas): string {
  const { topics, storedBytes, messagesPerSecond, bytesPerSecond, connections, perSubject } = limits;
  const parts = [
    typeof topics === 'number' && counted(topics, 'topic'),
    typeof storedBytes === 'number' && `${bytes(storedBytes)} stored`,
    typeof messagesPerSecond === 'number' && `${counted(messagesPerSecond, 'message')}/s`,
    typeof bytesPerSecond === 'number' && `${bytes(bytesPerSecond)}/s`,
    typeof connections === 'number' && counted(connections, 'connection'),
    !!perSubject && `each subject: ${quotas(perSubject)}`,
  ];
  return listed(parts, 'unlimited');
}

export function grants(given: Grants | null): string {
  if (given === null) return 'the whole tenant';
  const entries: [string, string[]][] = Object.entries(given);
  return listed(
    entries.map(([action, patterns]) => patterns.length > 0 && `${action} ${patterns.join(' ')}`),
    'nothing',
  );
}

export function memberRights({ publish, history }: Omit<Member, 'subject'>): string {
  return listed([history === false ? 'read since joining' : 'read', publish && 'publish'], '');
}

export function kafkaLag({ lag, lagIsLowerBound }: Pick<KafkaGroupSummary, 'lag' | 'lagIsLowerBound'>): string {
  return lagIsLowerBound ? `at least ${count(lag)}` : count(lag);
}

export function kafkaPassedOver({ passesOver, isLowerBound }: KafkaSeekPreview): string {
  if (isLowerBound) return `at least ${counted(passesOver, 'unread message')}`;
  return passesOver === 0 ? 'no unread message' : counted(passesOver, 'unread message');
}

export function retries({ backoff, deadLetter, maxDeliveries }: GroupDefinition): string {
  const pause = backoff.length > 0 ? `retried after ${backoff.join(', ')}` : 'retried at once';
  return `${pause}; ${deadLetter === null ? 'never given up' : `moved to ${deadLetter} after ${counted(maxDeliveries, 'attempt')}`}`;
}

/** A small count is exact. */
export function passedOver({ passesOver }: SeekPreview, { filter }: GroupDefinition): string {
  if (passesOver === 0) return 'no unfinished message';
  const amount = `${passesOver > 500 ? 'about ' : ''}${counted(passesOver, 'unfinished message')}`;
  return filter === null ? amount : `${amount}, counted before the filter`;
}

export function failure({ cause, reason }: StuckTopic): string {
  const causes = { nack: 'nacked', timeout: 'not settled in time', disconnect: 'its worker disconnected' };
  return reason ?? causes[cause] ?? cause;
}
