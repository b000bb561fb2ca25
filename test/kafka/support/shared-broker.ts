/** One broker for the whole run. Each test makes a topic of its own on it. Set TEST_KAFKA to use a running one. */
import type { TestProject } from 'vitest/node';
import { startKafka } from './broker.js';

export default async function setup(project: TestProject) {
  const kafka = process.env.TEST_KAFKA ? undefined : await startKafka();
  project.provide('kafka', kafka?.addresses ?? process.env.TEST_KAFKA);
  return () => kafka?.stop();
}
