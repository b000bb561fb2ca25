/** Finds past changes of membership in the log, for a reader whose stream broke off. */
import type { MembershipEvent, PastMembershipEvents } from '../../api/members.js';
import type { Uses } from '../../engine/parts.js';
import { Scanner, Step } from '../../log/scanner.js';
import { membershipEventOf } from '../../state/memberships.js';

const SLICE_BYTES = 2 ** 20;
/** The scan is for all tenants, so it takes its turns as none of them. */
const NO_TENANT = 0;

export function readMembershipEvents(
  { log, flow }: Uses<'log' | 'flow'>,
  after: number,
  through: number,
): Promise<PastMembershipEvents> {
  return flow.read(NO_TENANT, () => {
    const events: MembershipEvent[] = [];
    const segment = log.segmentOf(after + 1);
    const start = segment.positionFrom(after + 1);
    const scanner = new Scanner(segment, start);
    const { record } = scanner;
    for (let step = scanner.next(); step !== Step.End; step = scanner.next()) {
      if (step === Step.Damage || record.sequence <= after) continue;
      if (record.sequence > through) return { events, position: through };
      const event = membershipEventOf(record);
      if (event) events.push(event);
      if (scanner.nextPosition - start > SLICE_BYTES) return { events, position: record.sequence };
    }
    return { events, position: Math.min(through, segment.end) };
  });
}
