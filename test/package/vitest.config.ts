import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

/** These install from the registry, so `npm test` leaves them out. */
export default defineConfig({
  ...base,
  test: {
    ...base.test,
    include: ['test/package/*.check.ts'],
    testTimeout: 900_000,
    hookTimeout: 900_000,
    expect: { poll: { timeout: 30_000, interval: 50 } },
  },
});
