import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { skipLostNumbers } from '../../../gateway/core/control/lost-numbers.js';
import { nodeDisk } from '../../../storage/platform/disk.js';
import { backUp } from '../../../storage/tools/backup.js';
import { restore } from '../../../storage/tools/restore.js';
import { isIntact } from '../../../storage/tools/verify.js';
import { copyOf, payloadsOf, publish, readTopic, SMALL, seededStore } from '../../support/damage.js';
import { temporaryFolder } from '../../support/files.js';
import { startTestGateway } from '../../support/gateway.js';

const OPTIONS = { disk: nodeDisk, progress() {}, extras: [], skipLostNumbers, async review() {} };

test('a backup is one state of the store, whichever of its steps a deletion and its compaction come between', async () => {
  const before = await seededStore();
  const gateway = await startTestGateway({ ...SMALL, data: copyOf(before) });
  await publish(gateway.http, 'alpha', 'x'.repeat(3000));
  const { id } = (await gateway.http.delete('/v1/topics/gamma?erase=now')).body;
  expect((await gateway.http.get(`/v1/deletions/${id}?wait=60s`)).body.state).toBe('erased');
  await gateway.close();

  const outcomes = new Set();
  for (let step = 0, reached = true; reached; step++) {
    // The later files take the place of the earlier, and as in compaction a file that is open keeps its contents.
    const data = copyOf(before);
    let steps = 0;
    const tick = (path) => {
      if (!/(control|partition-00)/.test(path) || !path.startsWith(data) || steps++ !== step) return;
      for (const log of ['control', 'partition-00']) {
        if (log === 'partition-00') rmSync(join(data, log), { recursive: true });
        cpSync(join(gateway.data, log), join(data, log), { recursive: true });
      }
      for (const name of nodeDisk.list(join(data, 'control'))) {
        if (!nodeDisk.list(join(gateway.data, 'control')).includes(name)) rmSync(join(data, 'control', name));
      }
    };
    const watched =
      (call) =>
      (path, ...rest) => {
        tick(path);
        return call(path, ...rest);
      };
    const [backup, target] = [temporaryFolder(), temporaryFolder()];
    const disk = { ...nodeDisk, open: watched(nodeDisk.open), list: watched(nodeDisk.list) };
    expect(isIntact(await backUp(data, backup, { ...OPTIONS, disk }))).toBe(true);
    reached = steps > step;
    await restore(backup, target, OPTIONS);

    const restored = await startTestGateway({ ...SMALL, data: target });
    const { http } = restored;
    const deleted = (await http.get(`/v1/deletions/${id}`)).status === 200;
    expect((await readTopic(http, 'gamma')).texts, `step ${step}`).toEqual(deleted ? [] : payloadsOf('gamma'));
    expect((await readTopic(http, 'beta')).texts, `step ${step}`).toEqual(payloadsOf('beta'));
    expect((await http.get('/v1/topics/doomed')).status, `step ${step}`).toBe(404);
    outcomes.add(deleted);
    await restored.close();
  }
  expect(outcomes.size).toBe(2);
});
