import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../support/files.js';

const deployed = (name) => fileURLToPath(new URL(`../../deploy/${name}`, import.meta.url));
const checkRules = (file) => execFileSync('promtool', ['check', 'rules', file], { encoding: 'utf8' });

test("Prometheus accepts the alerts, and the dashboard's queries", () => {
  expect(checkRules(deployed('alerts.yml'))).toMatch(/SUCCESS: \d\d rules found/);

  const { panels } = JSON.parse(readFileSync(deployed('dashboard.json'), 'utf8'));
  const queries = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr.replaceAll('$__rate_interval', '1m')));
  const rules = queries.map((expr, index) => ({ record: `query_${index}`, expr }));
  const file = join(temporaryFolder(), 'rules.yml');
  writeFileSync(file, JSON.stringify({ groups: [{ name: 'dashboard', rules }] }));
  expect(checkRules(file)).toContain(`SUCCESS: ${queries.length} rules found`);
});
