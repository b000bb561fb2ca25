/** Reads and checks one request's lines of an exact export, all before any of them is stored. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { isReservedHeader, normalizePattern, normalizeTopic } from '../../../sdk/protocol/names.js';
import { hasUsableOffsets } from '../../../storage/api/dead-letters.js';
import type { RedrivenLetter, TopicProgress, TopicShape } from '../../../storage/api/history.js';
import type { MemberChange } from '../../../storage/api/members.js';
import { Draft, type DraftOptions, Format } from '../../../storage/api/message.js';
import type { TopicSettings } from '../../../storage/api/rules.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest, locateError } from '../api/errors.js';
import type { Services } from '../api/services.js';
import { checkSubject } from '../auth/subject.js';
import type { GroupFact, TenantFact } from '../control/facts.js';
import { checkGroupName, parseSettings as parseGroup } from '../groups/definition.js';
import { checkKafkaGroupName, MAX_METADATA_BYTES } from '../kafka-groups/service.js';
import { checkContent, checkTopic, isText } from '../messaging/publish/draft-check.js';
import { checkTimes } from '../messaging/publish/draft-times.js';
import { checkBody } from '../operations/schema-check.js';
import { parseQuotas } from '../tenants/operations.js';
import { parseSettings, unreserved } from '../topics/settings.js';
import { checkViewName, parseView, type ViewSettings } from '../views/definition.js';
import { type AnyLine, EXPORT_VERSION, LINES, type Line, type LineType } from './lines.js';

type Parts = Pick<Services, 'config' | 'clock' | 'scheduler'>;

/** What a line asks for, in the form that is stored. */
export interface Items {
  scheduled: { topic: string; draft: Draft };
  message: { topic: string; draft: Draft } & Pick<Line<'message'>, 'offset' | 'origins'>;
  group: { name: string; fact: Omit<GroupFact, 'id' | 'epoch' | 'revision' | 'start'>; filterFailures: number };
  viewCommit: Line<'viewCommit'>;
  commit: Line<'commit'>;
  progress: { group: string } & TopicProgress;
  topic: { topic: string; shape: TopicShape };
  redriven: { group: string } & RedrivenLetter;
  member: MemberChange;
  policy: { pattern: string; settings: TopicSettings };
  view: { name: string; settings: ViewSettings & { createdAt: number } };
  end: Pick<TenantFact, 'quotas' | 'suspended'>;
}
export type Item = { [Type in keyof Items]: { type: Type; line: number } & Items[Type] }[keyof Items];

/** The headers that the gateway adds to a dead letter fit in this, whatever the limit on a user's. */
const ADDED_HEADERS_CHARACTERS = 16 * 1024;
const DAMAGED = 'The export is damaged or cut short: copy it or make it again.';

export function parseHeader(text: string): Line<'export'> {
  const { type, ...header } = parseObject(text) ?? {};
  if (type !== 'export') {
    const advice = 'Make one with "topicmux export --exact", or publish plain messages as a batch';
    throw invalidRequest(`This is not an exact export: it does not begin with {"type":"export". ${advice}.`);
  }
  if (header.version === EXPORT_VERSION) return checkBody(LINES.export, header);
  throw invalidRequest('A newer topicmux made this export. Upgrade the gateway to import it.');
}

/** `first` is the number of the first of these lines in the export. */
export async function parseLines(parts: Parts, caller: Caller, lines: string[], first: number): Promise<Item[]> {
  const items: Item[] = [];
  for (const [index, text] of lines.entries()) {
    if (index % 64 === 0 && parts.scheduler.turnIsOver()) await parts.scheduler.takeTurn(caller);
    const line = first + index;
    try {
      if (items.at(-1)?.type === 'end') throw invalidRequest('It follows the end of the export. Import one at a time.');
      items.push(itemOf(parts, checked(text), line));
    } catch (error) {
      throw error instanceof TopicmuxError ? locateError(error, { line }) : error;
    }
  }
  return items;
}

function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function checked(text: string): AnyLine {
  const { type, ...rest } = parseObject(text) ?? {};
  if (typeof type !== 'string' || !Object.hasOwn(LINES, type)) throw invalidRequest(`It cannot be read. ${DAMAGED}`);
  return { type, ...checkBody(LINES[type as LineType], rest) } as AnyLine;
}

function itemOf(parts: Parts, given: AnyLine, line: number): Item {
  const { limits } = parts.config;
  const { type } = given;
  const topic = 'topic' in given ? unreserved(normalizeTopic(given.topic)) : '';
  switch (type) {
    case 'scheduled': {
      const { deliverAt, asMember } = given;
      return { type, line, topic, draft: draftOf(parts, given, { deliverAt, asMember, dedupe: false }) };
    }
    case 'message': {
      const { offset, timestamp, final, replaces, original } = given;
      if ((replaces === undefined) !== (original === undefined)) {
        throw invalidRequest(`It has only one of "replaces" and "original". ${DAMAGED}`);
      }
      const origins = given.origins?.map((origin) => ({
        ...origin,
        topic: normalizeTopic(origin.topic),
        timestamp: origin.timestamp && Math.min(origin.timestamp, Math.floor(parts.clock.now())),
      }));
      const draft = draftOf(parts, given, { timestamp, final, replaces });
      (draft.options as DraftOptions).original = original;
      return { type, line, topic, draft, offset, origins };
    }
    case 'group': {
      const { group, from, createdFrom, createdAt, since, filterFailures } = given;
      const fact = { ...parseGroup(given, limits), from, createdFrom, createdAt, since };
      return { type, line, name: checkGroupName(group), fact, filterFailures };
    }
    case 'viewCommit':
      checkKafkaGroupName(given.group);
      return { ...given, line };
    case 'commit':
      checkKafkaGroupName(given.group);
      if (Buffer.byteLength(given.metadata) > MAX_METADATA_BYTES) {
        throw invalidRequest(`Its metadata is over ${MAX_METADATA_BYTES} bytes. ${DAMAGED}`);
      }
      return { ...given, line, topic };
    case 'progress':
    case 'redriven':
      return { ...given, line, topic };
    case 'topic': {
      const { firstOffset, nextOffset, sealed, createdAt, lastPublishAt, config } = given;
      const nowMs = Math.floor(parts.clock.now());
      const times = {
        createdAt: Math.min(createdAt, nowMs),
        lastPublishAt: lastPublishAt && Math.min(lastPublishAt, nowMs),
      };
      return {
        type,
        line,
        topic,
        shape: { firstOffset, nextOffset, sealed, ...times, settings: parseSettings(config) },
      };
    }
    case 'member': {
      const { subject, publish, from, readThrough } = given;
      checkSubject(subject, limits);
      const terms = { publish, history: from === undefined, restored: { from, readThrough } };
      return { type, line, topic, subject, terms };
    }
    case 'policy':
      return { type, line, pattern: unreserved(normalizePattern(given.pattern)), settings: parseSettings(given) };
    case 'view': {
      const settings = { ...parseView(given, limits), createdAt: given.createdAt };
      return { type, line, name: checkViewName(given.view), settings };
    }
    case 'end':
      if (given.lines !== line) throw invalidRequest(`The export had ${given.lines} lines, not ${line}. ${DAMAGED}`);
      return { type, line, quotas: parseQuotas(given.quotas), suspended: given.suspended };
    case 'export':
      throw invalidRequest(`Another export, of ${quote(given.tenant)}, begins here. Import one at a time.`);
  }
}

/** It is checked as a publish is, except that a dead letter keeps the headers that the gateway gave it. */
function draftOf({ config, clock }: Parts, line: Line<'message'> | Line<'scheduled'>, own: DraftOptions): Draft {
  const { topic, contentType, key, keyBase64, kafka, id, publisher, headers, text, dataBase64 } = line;
  if ((text === undefined) === (dataBase64 === undefined)) throw invalidRequest('Give one of "text" and "dataBase64".');
  const payload = text === undefined ? Buffer.from(dataBase64 as string, 'base64') : Buffer.from(text);
  const options: DraftOptions = { contentType, key, keyBase64, kafka, id, publisher, headers, ...own };
  if ('origins' in line && headers) {
    options.headers = Object.fromEntries(Object.entries(headers).filter(([name]) => !isReservedHeader(name)));
    const added = JSON.stringify(headers).length - JSON.stringify(options.headers).length;
    // A redrive turns these headers back into fields, for workers that may serve other tenants too.
    const isUsable = Object.entries(headers).flat().every(isText) && hasUsableOffsets(headers);
    if (added > ADDED_HEADERS_CHARACTERS || !isUsable)
      throw invalidRequest(`Its headers are no dead letter's. ${DAMAGED}`);
  }
  const draft = Draft.of(topic, payload, Format.Bytes, options);
  checkTopic(draft);
  checkContent(draft, config.limits, undefined);
  checkTimes(options, clock);
  options.headers = headers;
  return draft;
}
