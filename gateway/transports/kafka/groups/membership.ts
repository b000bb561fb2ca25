/** Finding a group's coordinator, and joining and leaving the group. */
import { waitFor } from '../../../../storage/api/clock.js';
import { MAX_MEMBERS } from '../../../core/kafka-groups/group.js';
import type { Refusal } from '../../../core/kafka-groups/protocol.js';
import { isGroupName } from '../../../core/kafka-groups/service.js';
import { Code, KafkaRefusal } from '../errors.js';
import { type Broker, type Handler, handle } from '../handler.js';
import { FIND_COORDINATOR, HEARTBEAT, JOIN_GROUP, LEAVE_GROUP, SYNC_GROUP } from '../wire/group-apis.js';

const GROUP_KEY = 0;

export function codeOf(refusal: Refusal | undefined): number {
  return Code[refusal ?? 'NONE'];
}

export function groupName(groupId: string): string {
  if (isGroupName(groupId)) return groupId;
  throw new KafkaRefusal(Code.INVALID_GROUP_ID, "A group's id must have 1 to 255 bytes.");
}

/** A connection that is closing does not wait for a rebalance. Its member keeps its place until its session ends. */
async function unlessClosing<T>(signal: AbortSignal, answer: Promise<T>): Promise<T | Refusal> {
  let settled = false;
  await waitFor((wake) => {
    const done = (): void => {
      settled = true;
      wake();
    };
    answer.then(done, done);
    return () => {};
  }, signal);
  answer.catch(() => {});
  return settled ? answer : 'NOT_COORDINATOR';
}

export function membershipHandlers(broker: Broker): Handler[] {
  const groups = broker.core.kafkaGroups;
  const refuse = (_: unknown, errorCode: number): { errorCode: number } => ({ errorCode });
  return [
    handle(
      FIND_COORDINATOR,
      ({ key, keyType }, { caller }) => {
        if (keyType !== GROUP_KEY) {
          // Clients retry after most other codes.
          throw new KafkaRefusal(Code.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, 'topicmux does not serve transactions.');
        }
        groups.address(caller, groupName(key));
        // Every node passes a group's requests on to where they are decided.
        return broker.address();
      },
      (_, errorCode, errorMessage) => ({ errorCode, errorMessage }),
      'group',
    ),
    handle(
      JOIN_GROUP,
      async ({ groupId, reason: _, ...request }, { caller, version, clientId, clientHost, signal }) => {
        const join = { ...request, clientId, clientHost, takesOffer: version >= 4, skipsAssignment: version >= 9 };
        const joined = await unlessClosing(signal, groups.join(caller, groupName(groupId), join));
        if (typeof joined === 'string') return { errorCode: codeOf(joined), memberId: request.memberId };
        return 'offer' in joined ? { errorCode: Code.MEMBER_ID_REQUIRED, memberId: joined.offer } : joined;
      },
      ({ memberId }, errorCode) => ({ errorCode, memberId }),
      'group',
    ),
    handle(
      SYNC_GROUP,
      async ({ groupId, ...sync }, { caller, signal }) => {
        const synced = await unlessClosing(signal, groups.sync(caller, groupName(groupId), sync));
        return typeof synced === 'string' ? { errorCode: codeOf(synced) } : synced;
      },
      refuse,
      'group',
    ),
    handle(
      HEARTBEAT,
      async ({ groupId, ...claim }, { caller }) => ({
        errorCode: codeOf(await groups.heartbeat(caller, groupName(groupId), claim)),
      }),
      refuse,
      'group',
    ),
    handle(
      LEAVE_GROUP,
      async ({ groupId, memberId, members }, { caller, version }) => {
        if (members.length > MAX_MEMBERS) return { errorCode: Code.INVALID_REQUEST };
        const leaving = version < 3 ? [{ memberId, instanceId: null }] : members;
        const codes = (await groups.leave(caller, groupName(groupId), leaving)).map(codeOf);
        if (version < 3) return { errorCode: codes[0] };
        return { members: members.map((member, index) => ({ ...member, errorCode: codes[index] })) };
      },
      refuse,
      'group',
    ),
  ];
}
