/** `topicmux import --topic`. The whole file is read and checked before the first message is sent. */
import type { TopicInfo } from '../../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { counted } from '../../codec/readable.js';
import { BatchSender, type Entry } from '../client/batches.js';
import type { Input } from '../client/input.js';
import { showProgress } from '../client/progress.js';
import type { Session } from '../client/session.js';
import { UsageError } from '../client/usage.js';
import { Columns, wantedColumns } from './columns.js';
import type { CsvOptions, DateOrder } from './options.js';
import { readRows } from './rows.js';
import { Spool } from './spool.js';
import { TimeColumn } from './time-column.js';

const GROUP_BYTES = 2 * 2 ** 20;

export async function importCsv(session: Session, input: Input, options: CsvOptions, skip: number): Promise<void> {
  const spool = new Spool();
  const sender = new BatchSender(session.remote);
  let sending = false;
  try {
    const { order, remarks } = await load(input, options, spool);
    await checkTopics(session, options, () => spool.firstRows(order, skip));
    sending = true;
    for (const entries of inGroups(spool.inOrder(order, skip))) {
      await sender.sendAll(entries);
      showProgress((skip + sender.passed) / spool.rows, `${counted(sender.passed, 'message')} imported`);
    }
    const { stored, duplicates } = sender;
    await session.done({ stored, duplicates }, [`Imported ${counted(stored, 'message')}.`, ...remarks].join(' '));
  } catch (error) {
    if (sender.stored > 0) throw input.locate(error, sender.howToContinue(skip));
    throw input.locate(explainSpoolFailure(error), sending ? undefined : 'Nothing was imported.');
  } finally {
    spool.close();
  }
}

async function load(input: Input, options: CsvOptions, spool: Spool): Promise<{ order: DateOrder; remarks: string[] }> {
  const times = new TimeColumn(options);
  let columns: Columns | undefined;
  const header = await readRows(
    input.text(options.encoding),
    { wanted: wantedColumns(options), options },
    (cells, line) => {
      if (!columns) columns = new Columns(cells, options);
      else if (!columns.isHeader(cells)) {
        const message = columns.message(cells);
        const time = options.time === undefined ? undefined : columns.required(cells, options.time, '--time');
        spool.add(line, message, time === undefined ? undefined : times.read(time, line));
        if (spool.rows % 1024 === 0) showProgress(input.share, `${counted(spool.rows, 'row')} checked`);
      }
    },
  );
  const remarks = header.line > 1 ? [`The header is on line ${header.line}, and what is above it was left out.`] : [];
  const changed = columns?.changedNames.map((name) => quote(name)) ?? [];
  if (changed.length > 0) remarks.push(`Columns were renamed to ${changed.join(', ')} (see --keep-names).`);
  return { order: times.settle(), remarks };
}

/** Finds a topic that exists and would refuse its rows, as after an earlier import of the same file. */
async function checkTopics(
  session: Session,
  { topic: template }: CsvOptions,
  indexRows: () => ReturnType<Spool['firstRows']>,
): Promise<void> {
  let firstRowOf: ReturnType<typeof indexRows> | undefined;
  for await (const topics of session.pages<'topics', TopicInfo>('/v1/topics', 'topics', {
    prefix: template.split('{')[0],
  })) {
    for (const { topic, sealed, lastPublishAt } of topics) {
      firstRowOf ??= indexRows();
      const row = firstRowOf(topic);
      if (!row) continue;
      const { line, timeMs } = row;
      if (sealed) throw new TopicmuxError('topic_sealed', `The topic ${quote(topic)} is sealed.`, { line });
      if (timeMs === null || lastPublishAt === null || timeMs >= lastPublishAt) continue;
      const problem = `The topic ${quote(topic)} already has a later message, of ${new Date(lastPublishAt).toISOString()}`;
      const advice = 'Import into other topics, or continue an import that stopped with its --skip';
      throw new TopicmuxError('conflict', `${problem}. ${advice}.`, { line });
    }
  }
}

function* inGroups(entries: Iterable<Entry>): Generator<Entry[]> {
  let group: Entry[] = [];
  let bytes = 0;
  for (const entry of entries) {
    group.push(entry);
    bytes += entry.json.length;
    if (bytes < GROUP_BYTES) continue;
    yield group;
    group = [];
    bytes = 0;
  }
  yield group;
}

function explainSpoolFailure(error: unknown): unknown {
  if (!/^SQLITE_(FULL|CANTOPEN|IOERR)/.test((error as { code?: string }).code ?? '')) return error;
  return new UsageError('The rows cannot be sorted in the temporary folder. Set TMPDIR to a folder that has room.');
}
