import { expect, test } from 'vitest';
import { Identity } from '../../../../gateway/core/auth/identity.js';
import { Revocations } from '../../../../gateway/core/auth/revocations.js';
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import { FakeClock } from '../../../simulator/fake-clock.js';

/** A token under watch, whose control partition has just been reopened and cannot be read yet. */
function watchedDuringRecovery() {
  const clock = new FakeClock();
  const watchers = [];
  const revocations = new Revocations({ watch: (watcher) => watchers.push(watcher) });
  const control = { readable: true, revoked: undefined };
  const revoked = () => {
    if (!control.readable) throw new TopicmuxError('unavailable', 'It is recovering.');
    return control.revoked;
  };
  const facts = [{ space: 'key', tenant: 1, key: 'k' }];
  const ended = [];
  const token = new Identity({ kind: 'token', expiresAt: clock.now() + 5000, facts, revoked }, clock, revocations);
  token.onInvalid((error) => ended.push(error.code));
  control.readable = false;
  watchers[0].reset();
  return { clock, control, ended };
}

test('a token expires, and nothing throws, while the control partition cannot be read', async () => {
  const { clock, ended } = watchedDuringRecovery();
  await clock.advance(6000);
  await expect.poll(() => ended).toEqual(['token_expired']);
});

test('a revocation that only a recovery brings to light ends what the credential had open', async () => {
  const { clock, control, ended } = watchedDuringRecovery();
  Object.assign(control, { readable: true, revoked: 'The key has been revoked.' });
  await clock.advance(1000);
  await expect.poll(() => ended).toEqual(['unauthorized']);
});
