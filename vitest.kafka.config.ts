import { defineConfig } from 'vitest/config';
import base from './vitest.config.js';

/** These run in the embedded mode too. The others there inject disk faults, or look inside one process or folder. */
const END_TO_END = [
  'test/gateway/transports/http/{batch,export,publish,read-many,read-topic,stream}.test.ts',
  'test/sdk/{credentials,operations,publish,subscribe}.test.ts',
  'test/gateway/core/*/{credentials,grants,provider,receipts,tenants,topics}.test.ts',
  'test/gateway/core/deletions/{deletion,pending}.test.ts',
  'test/gateway/core/groups/{delivery,seek-preview}.test.ts',
  'test/gateway/console/{deletions,groups,live,messages,settings,tenants,topic}.test.ts',
  'test/gateway/console/{kafka-clients,members,scheduled,watching}.test.ts',
];

export default defineConfig({
  ...base,
  test: {
    ...base.test,
    include: ['test/kafka/**/*.test.ts', ...END_TO_END],
    exclude: [],
    globalSetup: ['test/kafka/support/shared-broker.ts'],
    testTimeout: 240_000,
    hookTimeout: 240_000,
    expect: { poll: { timeout: 60_000, interval: 50 } },
  },
});
