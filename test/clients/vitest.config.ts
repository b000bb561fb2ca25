import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

export default defineConfig({
  ...base,
  test: {
    ...base.test,
    include: ['test/clients/*.test.ts'],
    exclude: [],
    globalSetup: ['test/clients/support/install.ts'],
    expect: { poll: { timeout: 120_000, interval: 50 } },
  },
});
