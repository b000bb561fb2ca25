/** Finds the failed message that holds a topic up, and frees the topic when an operator asks for that. */
import { atOrigin } from '../../api/dead-letters.js';
import type { Freeing } from '../../api/groups.js';
import type { StoredMessage } from '../../api/message.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { LoggedMessage } from '../../log/logged-message.js';
import { Backlog, type BacklogParts } from './backlog.js';
import type { LoadedGroup } from './loaded-group.js';
import { Redriven, redrivenId } from './redriven.js';
import type { Status, Unfinished } from './unfinished.js';

/** The message is valid until the backlog's next read. A redriven one is shown in its original's place. */
export function firstFailure(
  partition: number,
  topic: Unfinished,
  backlog: Backlog,
): { status: Status; message: StoredMessage } | undefined | typeof BEHIND {
  for (const status of topic.statuses) {
    const record = status.cause !== 'done' && backlog.message(status.sequence);
    if (record === BEHIND) return BEHIND;
    if (!record) continue;
    const message = new LoggedMessage(partition, record);
    return { status, message: topic instanceof Redriven ? atOrigin(message) : message };
  }
  return undefined;
}

/** One slice. It returns the offset of the message that held the topic up, and the caller commits. */
export function freeTopic(
  parts: BacklogParts & Uses<'keyedHash'>,
  { progress, leases, spec, closed }: LoadedGroup,
  { tenant, topic: name, action, offset }: Freeing,
): number | undefined | typeof BEHIND {
  if (closed) return undefined;
  for (const id of [parts.state.catalog.named(tenant, name)?.topicId ?? 0, redrivenId(parts, tenant, name)]) {
    const topic = progress.ledger.topics.get(id);
    const failure = topic && firstFailure(parts.log.place.partition, topic, new Backlog(parts));
    if (failure === BEHIND) return BEHIND;
    if (!topic || !failure || (offset !== undefined && offset !== failure.message.offset)) continue;
    const { status, message } = failure;
    if (status.letter > 0) return message.offset;
    if (action === 'retry') progress.endPause(topic, status);
    else {
      const delivery = topic.held.find(({ sequence }) => sequence === status.sequence);
      if (delivery) leases.giveBack(delivery);
      if (spec.deadLetter === undefined) progress.finish(topic, status.sequence);
      else progress.makeLetter(topic, status);
    }
    return message.offset;
  }
  return undefined;
}
