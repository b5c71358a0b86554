import { deepEqual, equal } from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { parse } from 'yaml';
import { FAMILIES } from '../../dist/admin/metrics.js';
import { ROOT, run } from '../support/cli.js';
import { needing } from '../support/programs.js';

const read = (path) => readFileSync(ROOT + path, 'utf8');
const RULES = parse(read('examples/prometheus/alerts.yml')).groups.flatMap(({ rules }) => rules);

test('the alerts pass their own tests', needing('promtool'), async (t) => {
  const { code, out, err } = await run(t, ['promtool', 'test', 'rules', 'examples/prometheus/alerts.test.yml']);
  equal(code, 0, out + err);
});

test('the alerts read only metrics that the gateway has', () => {
  const used = RULES.flatMap(({ expr }) => expr.match(/\b(?:slashgate|process|nodejs)_\w+/g) ?? []);
  deepEqual(
    used.filter((name) => !FAMILIES.some((family) => family.name === name)),
    [],
  );
});

test('each alert fires in a test, and is in the manual', () => {
  const names = RULES.map(({ alert }) => alert);
  const cases = parse(read('examples/prometheus/alerts.test.yml')).tests.flatMap((each) => each.alert_rule_test);
  deepEqual(new Set(cases.flatMap(({ alertname, exp_alerts: fired }) => (fired ? alertname : []))), new Set(names));
  deepEqual(read('docs/deploying.md').match(/(?<=^\| `)Slashgate\w+/gm), names);
});
