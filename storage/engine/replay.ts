/** Brings a state up to the end of its log. */
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { REPAIR_REMEDY, type Report } from '../api/failures.js';
import type { Log } from '../log/log.js';
import { RecordType, type RecordView } from '../log/record.js';
import { Scanner, Step } from '../log/scanner.js';
import type { Segment } from '../log/segment.js';
import type { State } from '../state/state.js';

const RECORDS_PER_SLICE = 4096;

/** `between` runs after each slice, and may checkpoint. */
export async function replay(log: Log, state: State, report: Report, between: () => Promise<void>): Promise<void> {
  for (const segment of log.segments) {
    if (segment.end <= state.sequence) continue;
    // The scan starts one record early to learn the twin count, which shows whether damage hides both of a pair.
    const scanner = new Scanner(segment, segment.positionFrom(state.sequence));
    const replaySlice = (): boolean => {
      for (let count = 0; count < RECORDS_PER_SLICE; count++) {
        const step = scanner.next();
        if (step === Step.End) return false;
        if (step === Step.Damage) passDamage(segment, scanner, state, report);
        else applyIfNew(state, scanner.record);
      }
      return true;
    };
    while (replaySlice()) await between();
    if (segment.end !== Infinity && scanner.damage === undefined && segment.lastTime() === Infinity) {
      throw unsafeToServe(segment, segment.bytes);
    }
    await between();
  }
  state.sequence = Math.max(state.sequence, log.sequence);
}

function applyIfNew(state: State, record: RecordView): void {
  // A mark keeps the time of records that compaction has dropped.
  if (record.type === RecordType.Mark) state.time = Math.max(state.time, record.time);
  else if (record.sequence <= state.sequence) return;
  else if (record.type === RecordType.Blank) state.garbage.countBlank(record.sequence, record.length);
  else state.apply(record, true);
}

/** A damaged message keeps its place in its topic, so that reading it fails and its offset is not used again. */
function passDamage(segment: Segment, scanner: Scanner, state: State, report: Report): void {
  const { position, length, hidesTwins } = scanner.damage;
  const before = Math.min(scanner.damage.before, segment.end + 1);
  if (before <= state.sequence + 1) return;
  report('error', 'A segment is damaged', { file: segment.name, position, bytes: length });
  const record = scanner.salvage();
  if (record?.intact(segment.salt)) {
    applyIfNew(state, record);
    return;
  }
  if (record && record.sequence > state.sequence) {
    const head = state.topics.find(record);
    if (head ? record.offset === head.nextOffset : record.topicId === record.sequence && record.offset === 0) {
      state.applyMessage(record, head ?? state.topics.open(record), undefined, undefined);
      return;
    }
  }
  if (hidesTwins) throw unsafeToServe(segment, position);
  state.losses.push({ after: state.sequence, before, file: segment.name, position });
}

function unsafeToServe(segment: Segment, position: number): TopicmuxError {
  const problem = `Segment ${segment.name} is damaged at byte ${position}, and a deletion or a revocation may be lost.`;
  return new TopicmuxError('data_corrupt', `${problem} ${REPAIR_REMEDY}`);
}
