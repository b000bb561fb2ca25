/** What the data commands have found or done, in lines for a person. */

import type { Findings, LogFindings, Mended, TopicHit } from '../../../storage/tools/index.js';
import { type Harm, losesRecords, OPEN_END, parseFactKey } from '../../../storage/tools/index.js';
import { bytes, counted, time } from '../../codec/readable.js';
import { TENANTS, type TenantFact } from '../../core/control/facts.js';
import type { Removals } from './restore/removals.js';

export function sizeOf({ logs }: Findings): string {
  const sum = (field: 'records' | 'segments' | 'bytes'): number => logs.reduce((total, log) => total + log[field], 0);
  return `${counted(sum('records'), 'record')} in ${counted(sum('segments'), 'segment')} (${bytes(sum('bytes'))})`;
}

export class Report {
  readonly #tenants = new Map<number, string>();

  readonly noteFact = (key: string, json: string): void => {
    const { space, tenant } = parseFactKey(key);
    if (space === TENANTS.name) this.#tenants.set(tenant, (JSON.parse(json) as TenantFact).name);
  };

  findings({ logs, backup }: Findings): string[] {
    const altered = backup?.altered.map((file) => `${file}: missing, or not as the backup wrote it`) ?? [];
    return [...altered, ...logs.flatMap((log) => this.#log(log))];
  }

  mended({ dropped, skipping }: Mended): string[] {
    const lines = dropped.map((hit) => `Dropped ${this.#hit(hit)}`);
    if (skipping > 0) {
      lines.push(`The next offset of ${counted(skipping, 'topic')} has moved on, past any that the lost records used.`);
    }
    return lines;
  }

  removals(removals: Removals | undefined): string[] {
    if (!removals) {
      return ['Deletions and revocations made since then are undone. To repeat them, restore with --deletions-from.'];
    }
    const counts = removals.repeated.map(({ noun, count }) => counted(count, noun));
    return [
      `Repeated ${new Intl.ListFormat('en').format(counts)}. The first start erases what they cover.`,
      ...removals.gaps.map((gap) => `The old folder may not show them all: ${gap}.`),
    ];
  }

  #log({ name, harms, hits, checkpoint }: LogFindings): string[] {
    const lines = harms.map((harm) => `${harm.file}: ${describe(harm)}`);
    if (checkpoint.state === 'damaged') lines.push(`${checkpoint.file}: damaged. ${checkpoint.reason}.`);
    if (checkpoint.state === 'busy') lines.push(`${name}: its checkpoint kept changing, and was not checked`);
    if (checkpoint.state === 'readOnly')
      lines.push(`${name}: its folder is read-only, so its checkpoint was not checked`);
    if (checkpoint.state === 'diskFull') lines.push(`${name}: its disk is full, so its checkpoint was not checked`);
    return [...lines, ...hits.map((hit) => `  hits ${this.#hit(hit)}`), ...warnings(name, harms)];
  }

  #hit({ tenant, topic, messages, first, last }: TopicHit): string {
    const offsets = first === last ? `offset ${first}` : `offsets ${first} to ${last}`;
    const owner = this.#tenants.get(tenant) ?? `#${tenant}`;
    return `${counted(messages, 'message')} of topic ${topic} (tenant ${owner}), ${offsets}`;
  }
}

function describe(harm: Harm): string {
  const { kind, position, length, after, before, single } = harm;
  const what = {
    damaged: `${counted(length, 'damaged byte')} at byte ${position}`,
    header: 'the header is damaged',
    cut: `cut short at byte ${position}`,
    missing: 'missing',
    foreign: 'belongs to another store, partition or place',
  }[kind];
  if (!losesRecords(harm)) return `${what}; no record is lost`;
  if (single) return `${what}, in ${single === 'other' ? 'a record that is not a message' : 'a message'}`;
  const lost = before === OPEN_END ? `all records after ${after}` : `records ${after + 1} to ${before - 1}`;
  return `${what}; ${lost} are lost`;
}

/** Says what nothing can tell any more. */
function warnings(name: string, harms: Harm[]): string[] {
  const unknown = harms.filter((harm) => losesRecords(harm) && !harm.known && !harm.single);
  if (unknown.length === 0) return [];
  const { fromMs } = unknown[0];
  const { toMs } = unknown[unknown.length - 1];
  const period = `from ${fromMs ? time(fromMs) : 'the start'} to ${toMs ? time(toMs + 999) : 'the end'}`;
  const lines = [`  no checkpoint tells all that ${name} has lost ${period}`];
  if (unknown.some(({ hidesTwins }) => hidesTwins)) {
    lines.push('  settings, deletions and revocations of that time may be lost: repeat them');
  }
  return lines;
}
