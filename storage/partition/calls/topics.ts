/** Publishing, reading, and the settings and usage of topics. */
import type { PartitionCorrections } from '../../api/corrections.js';
import type { Author, PartitionTopics } from '../../api/partition.js';
import type { TopicSettings } from '../../api/rules.js';
import { noteConfiguration, takeConfigurations } from '../publish/configurations.js';
import { forgetCorrections, listCorrections } from '../publish/corrections.js';
import { readTopics } from '../read/each-topic.js';
import { describeAsMember, listAsMember } from '../read/member-view.js';
import type { Host, Service } from '../service.js';

export function topicCalls(host: Host): PartitionTopics & PartitionCorrections {
  return {
    publish: (batch) => host.write(({ names }) => names.publish(batch)),
    readTopic: (request) => host.read(({ reader }) => reader.read(request)),
    readTopics: (request) => host.read((service) => readTopics(service, request)),
    readMany: (request) => host.read(({ many }) => many.read(request)),
    position: (timeMs) =>
      host.read((service) => (timeMs === undefined ? service.log.sequence : positionAt(service, timeMs))),
    describe: (tenant, topic, subjectHash) =>
      subjectHash === undefined
        ? host.read(({ view }) => view.describe(tenant, topic))
        : host.read((service) => describeAsMember(service, tenant, topic, subjectHash)),
    listTopics: (tenant, range, subjectHash) =>
      subjectHash === undefined
        ? host.read(({ view }) => view.list(tenant, range))
        : host.read((service) => listAsMember(service, tenant, range, subjectHash)),
    configure: (...args) => host.write((service) => configure(service, ...args)),
    takeConfigurations: (...args) => host.read((service) => takeConfigurations(service, ...args)),
    listCorrections: (after) => host.read((service) => listCorrections(service, after)),
    forgetCorrections: (through) => host.write((service) => forgetCorrections(service, through)),
    namesOf: (tenant, topicIds) => host.read((service) => topicIds.map((id) => nameOf(service, tenant, id))),
    usage: (tenant) =>
      host.read(({ state }) => {
        const { topics, storedBytes } = state.tallies.usage(tenant);
        return { topics, storedBytes };
      }),
  };
}

async function configure(
  service: Service,
  tenant: number,
  topic: string,
  settings: TopicSettings,
  by?: Author,
  only?: 'create' | 'replace',
): ReturnType<PartitionTopics['configure']> {
  const { committer, flow, signal, publisher, view, names } = service;
  await flow.waitForCapacity();
  // What the old settings have expired must be logged before they go.
  await view.describe(tenant, topic);
  await names.free(tenant, topic);
  const { created, state } = await publisher.withUsage(tenant, () => {
    signal.throwIfAborted();
    const { created, head } = publisher.configure(tenant, topic, settings, by?.byToken, only);
    const state = view.stateOf(head);
    if (by) noteConfiguration(service, { ...by, tenant, topicId: state.topicId, settings });
    return { created, state };
  });
  await committer.flush();
  return { created, state: (await view.describe(tenant, topic)) ?? state };
}

function nameOf({ state, tombstones }: Service, tenant: number, topicId: number): string | undefined {
  const name = state.config.nameOf(tenant, topicId);
  const head = name === undefined ? undefined : state.catalog.named(tenant, name);
  return head && !tombstones.coveringTopic(head) ? name : undefined;
}

function positionAt({ log, view }: Service, timeMs: number): Promise<number> {
  const { sequence } = log;
  return view.findTime(
    () => log.positionAt(timeMs),
    (position) => position === sequence,
  );
}
