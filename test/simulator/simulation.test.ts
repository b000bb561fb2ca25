import { afterEach, expect, test, vi } from 'vitest';
import { Log } from '../../storage/log/log.js';
import { At, Flag, RecordType, RecordView } from '../../storage/log/record.js';
import { FakeDisk } from './fake-disk.js';
import { type SimulationOptions, simulate } from './simulation.js';
import { SystemTime } from './system-time.js';

const TEETH_SEEDS = 200;
const UNKNOWN_TYPE = 200;

afterEach(() => {
  vi.restoreAllMocks();
});

/** The first thing that any seed objects to. */
async function firstViolation(options?: SimulationOptions) {
  for (let seed = 1; seed <= TEETH_SEEDS; seed++) {
    const error = await simulate(seed, options).then(() => undefined, String);
    if (error) return error;
  }
  return 'nothing';
}

/** The writer's memory still has these records, but the log gets ones that mean nothing. */
function leaveOutOfLog(type: number) {
  const { append } = Log.prototype;
  vi.spyOn(Log.prototype, 'append').mockImplementation(function (this: Log, records) {
    const record = new RecordView(Buffer.from(records));
    for (; record.start < records.length; record.start = record.end) {
      if (record.type !== type) continue;
      record.bytes[record.start + At.Type] = UNKNOWN_TYPE;
      record.flags |= Flag.Optional;
    }
    return append.call(this, record.bytes);
  });
}

test('a seed replays the same history, and another seed does not', async () => {
  const historyOf = async (seed: number) => {
    const lines: string[] = [];
    await simulate(seed, { trace: (line) => lines.push(line) });
    return lines;
  };
  for (let seed = 1; seed <= 5; seed++) expect(await historyOf(seed)).toEqual(await historyOf(seed));
  expect(await historyOf(1)).not.toEqual(await historyOf(2));
});

test('the simulator fails when the log is not synced', async () => {
  const sabotage: SimulationOptions['sabotage'] = ({ kind, path }) =>
    kind === 'sync' && path.endsWith('.log') ? 'skip' : undefined;
  expect(await firstViolation({ sabotage })).toMatch(/lost|is damaged/);
});

test('the simulator fails when a compacted segment is not synced', async () => {
  const sabotage: SimulationOptions['sabotage'] = ({ kind, path }) =>
    kind === 'sync' && /\d-\d+\.log\.tmp$/.test(path) ? 'skip' : undefined;
  expect(await firstViolation({ sabotage })).toMatch(/lost|is damaged/);
});

test('the simulator fails when patches are not synced before they are written', async () => {
  const sabotage: SimulationOptions['sabotage'] = ({ kind, path }) =>
    kind === 'sync' && path.endsWith('/patches.tmp') ? 'skip' : undefined;
  expect(await firstViolation({ sabotage })).toMatch(/is damaged/);
});

test('the simulator fails when a start does not finish a torn overwrite', async () => {
  const { open } = FakeDisk.prototype;
  vi.spyOn(FakeDisk.prototype, 'open').mockImplementation(function (this: FakeDisk, path, mode) {
    return open.call(this, path.replace(/patches$/, 'nothing'), mode);
  });
  expect(await firstViolation()).toMatch(/segment is damaged|is damaged at byte/);
});

test('the simulator fails when an overwritten segment is not synced', async () => {
  const sabotage: SimulationOptions['sabotage'] = ({ kind, path }) =>
    kind === 'sync' && /\d-\d+\.log$/.test(path) ? 'skip' : undefined;
  expect(await firstViolation({ sabotage })).toMatch(/should have been erased/);
});

test('the simulator fails when folders are not synced', async () => {
  const sabotage: SimulationOptions['sabotage'] = ({ kind, path }) =>
    kind === 'syncFolder' && path.includes('partition') ? 'skip' : undefined;
  expect(await firstViolation({ sabotage })).toMatch(/lost|is missing|should have been erased/);
});

test.each([
  ['forwards', 1],
  ['backwards', -1],
])('the simulator fails when the store follows a passing step %s', async (_, direction) => {
  const { start } = SystemTime.prototype;
  vi.spyOn(SystemTime.prototype, 'start').mockImplementation(function (this: SystemTime, report) {
    const clock = start.call(this, report);
    const steadyNow = clock.now.bind(clock);
    clock.now = () => steadyNow() + (Math.sign(this.errorMs) === direction ? this.errorMs : 0);
    return clock;
  });
  expect(await firstViolation()).toMatch(/^Violation/);
});

test.each([
  ['a topic', RecordType.Drop],
  ['a message', RecordType.Remove],
  ['a fact', RecordType.Delete],
])('the simulator fails when the tombstone of %s is not logged', async (_, type) => {
  leaveOutOfLog(type);
  expect(await firstViolation()).toMatch(/is deleted|should have been erased|The fact|outcome/);
});
