/** A tenant's totals for billing. The state counts what it publishes, and gateways report what they deliver. */
import type { Traffic } from '../../../sdk/protocol/traffic.js';
import { storageFull } from '../../api/failures.js';
import { type DeliveryReport, noTraffic, sumOf, type TenantTraffic } from '../../api/traffic.js';
import type { Uses } from '../../engine/parts.js';
import { factKey } from '../../state/fact-keys.js';
import { TrafficSpace } from '../../state/tallies.js';
import type { Busiest } from './busiest.js';

interface Parts extends Uses<'state' | 'journal' | 'committer' | 'flow' | 'signal' | 'space' | 'writable'> {
  busiest: Busiest;
}

export async function trafficOf(parts: Parts, tenant: number): Promise<TenantTraffic> {
  const traffic = { published: parts.state.tallies.published(tenant), delivered: deliveredTo(parts, tenant) };
  // The state is ahead of the disk, and no crash may take back a total that someone has been told.
  if (parts.writable) await parts.committer.flush();
  return traffic;
}

export async function addDeliveries(parts: Parts, { sender, run, number, deliveries }: DeliveryReport): Promise<void> {
  const { state, journal, committer, flow, signal, space, busiest } = parts;
  await flow.waitForCapacity();
  signal.throwIfAborted();
  const key = factKey(TrafficSpace.Reports, 0, sender);
  const last = state.facts.get<Pick<DeliveryReport, 'run' | 'number'>>(key);
  if (last?.run === run && last.number >= number) return committer.flush();
  // The room kept on a full disk is for deletions.
  if (space.full) throw storageFull();
  journal.atomically(() => {
    for (const [tenant, traffic] of deliveries) {
      // Nothing would ever remove a deleted tenant's total.
      if (!state.config.rules.tenant(tenant)) continue;
      const total = sumOf(deliveredTo(parts, tenant), traffic);
      journal.putFact(factKey(TrafficSpace.Delivered, tenant), total, { once: true });
      busiest.countDeliveries(tenant, traffic);
    }
    journal.putFact(key, { run, number }, { once: true });
  });
  return committer.flush();
}

function deliveredTo({ state }: Parts, tenant: number): Traffic {
  return state.facts.get<Traffic>(factKey(TrafficSpace.Delivered, tenant)) ?? noTraffic();
}
