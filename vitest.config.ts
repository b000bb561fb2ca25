import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // These need Java: see vitest.kafka.config.ts. `npm test` also leaves out the other folders that need a program.
    exclude: ['test/kafka/**'],
    // Tests start real processes and wait for real syncs; these bounds only catch a hang.
    testTimeout: 300_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
    maxWorkers: 2,
  },
});
