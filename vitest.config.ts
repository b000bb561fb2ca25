import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const DIST = fileURLToPath(new URL('dist/', import.meta.url));

export default defineConfig({
  // A test names a source file, and Node loads what the build made of it: the same code that production loads.
  resolve: {
    alias: [{ find: /^(?:\.\.\/)+((?:gateway|storage|sdk)\/.+\.js)$/, replacement: `${DIST}$1` }],
  },
  test: {
    server: { deps: { external: [/\/dist\//] } },
    include: ['test/**/*.test.ts'],
    // These need Java, and have configurations of their own. `npm test` leaves out a few more folders.
    exclude: ['test/kafka/**', 'test/clients/**'],
    // Tests start real processes and wait for real syncs; these bounds only catch a hang.
    testTimeout: 300_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
    maxWorkers: 2,
  },
});
