/** Leads each call of a feature to the folder that implements it. */
import type { PartitionCommits } from '../../api/commits.js';
import type { PartitionGroups } from '../../api/groups.js';
import type { PartitionHistory } from '../../api/history.js';
import type { PartitionMembers } from '../../api/members.js';
import type { PartitionSchedule } from '../../api/scheduled.js';
import type { PartitionTraffic } from '../../api/traffic.js';
import { commitOffsets, dropCommits, findCommits, listCommits } from '../commits/commits.js';
import { listCommitsAt, listTopicsAt, restoreMessages, restoreTopics } from '../history/topics.js';
import { changeMembers, markRead } from '../members/changes.js';
import { readMembershipEvents } from '../members/past-events.js';
import { findScheduled, listScheduled } from '../scheduled/scheduled-reader.js';
import { cancelScheduled } from '../scheduled/scheduling.js';
import type { Host } from '../service.js';
import { addDeliveries, trafficOf } from '../traffic/totals.js';

export function scheduleCalls(host: Host): PartitionSchedule {
  return {
    listScheduled: (request) => host.read((service) => listScheduled(service, request)),
    findScheduled: (request) => host.read((service) => findScheduled(service, request)),
    cancelScheduled: (request) => host.write((service) => cancelScheduled(service, request)),
  };
}

export function memberCalls(host: Host): PartitionMembers {
  return {
    changeMembers: (...args) => host.write((service) => changeMembers(service, ...args)),
    findMemberships: (...args) => host.read(({ members }) => members.find(...args)),
    membershipsOf: (...args) => host.read(({ members }) => members.ofSubject(...args)),
    membersOf: (...args) => host.read(({ members }) => members.ofTopic(...args)),
    listMemberships: (...args) => host.read(({ members }) => members.ofTenant(...args)),
    readMembershipEvents: (...args) => host.read((service) => readMembershipEvents(service, ...args)),
    markRead: (tenant, subject, topic, offset) =>
      host.write((service) => markRead(service, tenant, { subject, topic, offset })),
    readInbox: (...args) => host.read(({ inbox }) => inbox.read(...args)),
  };
}

export function groupCalls(host: Host): PartitionGroups {
  return {
    pullGroup: (...args) => host.write(({ groups }) => groups.pullGroup(...args)),
    awaitGroup: (...args) => host.write(({ groups }) => groups.awaitGroup(...args)),
    settleGroup: (...args) => host.write(({ groups }) => groups.settleGroup(...args)),
    abandonGroup: (...args) => host.write(({ groups }) => groups.abandonGroup(...args)),
    groupHoldings: (...args) => host.write(({ groups }) => groups.groupHoldings(...args)),
    describeGroup: (...args) => host.write(({ groups }) => groups.describeGroup(...args)),
    stuckTopics: (...args) => host.write(({ groups }) => groups.stuckTopics(...args)),
    freeTopic: (...args) => host.write(({ groups }) => groups.freeTopic(...args)),
    redriveGroup: (...args) => host.write(({ groups }) => groups.redriveGroup(...args)),
    leasedTopic: (...args) => host.read(({ groups }) => groups.leasedTopic(...args)),
    takeLetters: (...args) => host.write(({ groups }) => groups.takeLetters(...args)),
    storeLetters: (...args) => host.write(({ groups }) => groups.storeLetters(...args)),
  };
}

export function commitCalls(host: Host): PartitionCommits {
  return {
    commitOffsets: (batch) => host.write((service) => commitOffsets(service, batch)),
    findCommits: (...args) => host.read((service) => findCommits(service, ...args)),
    listCommits: (...args) => host.read((service) => listCommits(service, ...args)),
    dropCommits: (...args) => host.write((service) => dropCommits(service, ...args)),
  };
}

export function trafficCalls(host: Host): PartitionTraffic {
  return {
    traffic: (tenant) => host.read((service) => trafficOf(service, tenant)),
    addDeliveries: (report) => host.write((service) => addDeliveries(service, report)),
    busiestTenants: (limit) => host.read(({ busiest }) => busiest.tenants(limit)),
    busiestTopics: (search) => host.read(({ busiest }) => busiest.topics(search)),
  };
}

export function historyCalls(host: Host): PartitionHistory {
  return {
    listTopicsAt: (...args) => host.read((service) => listTopicsAt(service, ...args)),
    listCommitsAt: (...args) => host.read((service) => listCommitsAt(service, ...args)),
    restoreMessages: (...args) => host.write((service) => restoreMessages(service, ...args)),
    restoreTopics: (...args) => host.write((service) => restoreTopics(service, ...args)),
    readProgress: (...args) => host.write(({ groups }) => groups.readProgress(...args)),
    readRedriven: (...args) => host.write(({ groups }) => groups.readRedriven(...args)),
    restoreProgress: (...args) => host.write(({ groups }) => groups.restoreProgress(...args)),
  };
}
