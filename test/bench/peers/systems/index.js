/**
 * A system has `version()`, which finds or fetches it, `command(server)`, `connect(port)`, which gives the calls that
 * the workloads make, and `listen(port, topic, onMessage)`, which subscribes on a new socket and gives its closer.
 * `cannot(workload, topics)` gives the reason for an empty cell, and `notes` say how its work differs from the others'.
 */
import { jetstream, jetstreamSynced } from './jetstream.js';
import { kafkaShared, kafkaTopics } from './kafka.js';
import { topicmux } from './topicmux.js';
import { valkey } from './valkey.js';

export const SYSTEMS = [topicmux, jetstream, jetstreamSynced, valkey, kafkaShared, kafkaTopics];
