/** The answer about a partition that a topic or a view does not have. */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Caller } from '../../core/api/caller.js';
import type { Core } from '../../core/api/core.js';
import { Code } from './errors.js';
import { isKafkaName } from './names.js';

/** A caller without grants gets what it would for a view's partition, so it cannot tell which names are views. */
export function missingPartitionCode({ views }: Core, caller: Caller, name: string): number {
  const view = views.find(caller, name);
  const hidden = view ? view instanceof TopicmuxError : isKafkaName(name) && !caller.allows('subscribe', name);
  return hidden ? Code.TOPIC_AUTHORIZATION_FAILED : Code.UNKNOWN_TOPIC_OR_PARTITION;
}
