/** Ten million topics: far more than the cache holds, so nearly every publish looks its topic up on disk. */
import { table, target } from './support/report.js';
import { measurePublishing } from './topics.js';

export async function run({ scaled }) {
  const row = await measurePublishing(scaled(10_000_000), scaled(10_000_000));
  table([row]);
  target('Peak RSS, MiB', row['Peak RSS MiB'], { atMost: 512 });
}
