import { expect, test } from 'vitest';
import { Deadline } from '../../../storage/api/clock.js';
import { SteadyClock } from '../../../storage/api/steady-clock.js';
import { FakeClock } from '../../simulator/fake-clock.js';

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;

function steadyClock() {
  const system = new FakeClock();
  const start = system.now();
  const reports: string[] = [];
  const report = (_level, message, fields) => {
    // The gateway's log reads the clock for each line.
    clock.now();
    reports.push(`${message} ${fields?.stepSeconds ?? ''}`);
  };
  const clock = new SteadyClock(system, report, () => system.uptime());
  return { system, clock, reports, elapsed: () => clock.now() - start };
}

test.each([400 * DAY, -400 * DAY, 61_000, -61_000])('a step of %i ms that is undone is never believed', (stepMs) => {
  const { system, elapsed, reports } = steadyClock();
  system.step(stepMs);
  expect(elapsed()).toBe(0);
  system.advance(10 * MINUTE - 1);
  expect(elapsed()).toBe(10 * MINUTE - 1);
  system.step(-stepMs);
  system.advance(DAY);
  expect(elapsed()).toBe(DAY + 10 * MINUTE - 1);
  expect(reports).toEqual([expect.stringMatching(`has stepped.* ${stepMs / 1000}$`), expect.stringMatching('in step')]);
});

test.each([DAY, -DAY])('a step of %i ms is believed after ten minutes, though nothing reads the clock', (stepMs) => {
  const { system, clock, elapsed, reports } = steadyClock();
  const stop = clock.watch();
  system.step(stepMs);
  system.advance(11 * MINUTE);
  expect(reports).toEqual([expect.stringMatching('has stepped'), expect.stringMatching('is believed')]);
  expect(elapsed()).toBe(stepMs + 11 * MINUTE);
  stop();
  expect(system.msToNextTimer).toBe(Infinity);
});

test('a second step starts the ten minutes again, and a small correction does not', () => {
  const { system, elapsed } = steadyClock();
  for (const stepMs of [DAY, DAY, 5000]) {
    const before = elapsed();
    system.step(stepMs);
    expect(elapsed()).toBe(before);
    system.advance(6 * MINUTE);
  }
  expect(elapsed()).toBe(2 * DAY + 5000 + 18 * MINUTE);
});

test('a correction of up to a minute and a suspend of any length are followed at once', () => {
  const { system, elapsed, reports } = steadyClock();
  system.step(-MINUTE);
  expect(elapsed()).toBe(-MINUTE);
  system.suspend(30 * DAY);
  expect(elapsed()).toBe(30 * DAY - MINUTE);
  expect(reports).toEqual([]);
});

test('a suspend explains only its own length, and only once', () => {
  const { system, elapsed } = steadyClock();
  for (let naps = 1; naps <= 10; naps++) {
    system.suspend(30_000);
    expect(elapsed()).toBe(naps * 30_000);
  }
  system.step(5 * MINUTE);
  expect(elapsed()).toBe(5 * MINUTE);
  system.suspend(DAY);
  expect(elapsed()).toBe(DAY + 5 * MINUTE);
});

test('the strict clock follows a step forwards at once, and not one backwards', () => {
  const { system, clock } = steadyClock();
  const start = clock.now();
  system.step(DAY);
  expect(clock.strict.now()).toBe(start + DAY);
  system.step(-2 * DAY);
  expect(clock.strict.now()).toBe(start);
});

test('a deadline comes with the time of day or with the monotonic clock, whichever is first', () => {
  const clock = new FakeClock();
  const deadline = new Deadline(clock, clock.now() + 1000);
  clock.step(-DAY);
  clock.advance(400);
  expect(deadline.leftMs).toBe(600);
  clock.step(2 * DAY);
  expect(deadline.leftMs).toBe(600 - DAY);
});
