/** What Linux says of a running process. */
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const TICKS_PER_SECOND = 100;

export function gaugesOf(pid) {
  const read = (name) => readFileSync(`/proc/${pid()}/${name}`, 'utf8');
  const field = (file, name) => Number(new RegExp(`^${name}:\\s+(\\d+)`, 'm').exec(read(file))[1]);
  return {
    pid,
    /** User and system time, over all threads. */
    cpuSeconds() {
      const fields = read('stat').split(') ').at(-1).split(' ');
      return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
    },
    /** The same for each thread, by its id. The serving thread's is that of the process. */
    threadCpuSeconds() {
      const ids = readdirSync(`/proc/${pid()}/task`);
      return new Map(ids.map((id) => [Number(id), Number.parseInt(read(`task/${id}/schedstat`), 10) / 1e9]));
    },
    /** Resolves once it has written next to nothing for longer than a partition waits before a checkpoint. */
    async settled() {
      for (let written = -1; written < field('io', 'wchar') - 2 ** 16; await sleep(7000))
        written = field('io', 'wchar');
    },
    rssMiB: () => field('status', 'VmRSS') / 1024,
    peakRssMiB: () => field('status', 'VmHWM') / 1024,
    openFiles: () => readdirSync(`/proc/${pid()}/fd`).length,
    /** What the process has sent towards storage. */
    writtenBytes: () => field('io', 'write_bytes'),
    /** What it has passed to the system to write. Unlike `writtenBytes`, this does not round up to whole pages. */
    wcharBytes: () => field('io', 'wchar'),
  };
}

export function folderMiB(folder) {
  const sizes = readdirSync(folder, { recursive: true }).map(
    (name) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0,
  );
  return sizes.reduce((sum, size) => sum + size, 0) / 2 ** 20;
}
