// One sign-in for names that the operator has chosen. Each is another site than the gateway's, and leads to loopback.
import { deepEqual, equal } from 'node:assert/strict';
import { test } from 'node:test';
import { DEMO_BACKENDS } from '../../../dist/cli/demo-backends.js';
import { needs, openBrowser } from '../../support/browser.js';
import { secureRig } from '../../support/rig.js';
import { oidcTeam, tokenTeam } from '../../support/team.js';
import { listen } from '../../support/wire.js';

async function withProvider(t, options) {
  const g = await oidcTeam(t, options);
  g.provider.register(g.root.replace('localhost', 'gateway.test'));
  return [g, (page) => page.getByLabel('Name').fill('alice')];
}

async function withTokens(t, options) {
  const g = await tokenTeam(t, options);
  const fill = async (page) => {
    await page.waitForURL(/\/\/gateway\.test/);
    await page.getByLabel('Token').fill('alice-secret');
  };
  return [g, fill];
}

for (const [name, begin, more] of [
  ['a provider, over TLS', withProvider, { start: secureRig }],
  ['a provider and workers, over plain HTTP', withProvider, { workers: 2 }],
  ['tokens', withTokens, {}],
]) {
  test(`${name}: one sign-in opens every chosen name, and one sign-out closes them`, needs(), async (t) => {
    const backend = { url: `http://127.0.0.1:${await listen(t, DEMO_BACKENDS.page())}` };
    const set = ['web:hostnames=grafana.test', 'wiki:hostnames=wiki.example.test', 'vault:hostnames=vault.test'];
    const [g, fill] = await begin(t, { backend, set, domain: 'gateway.test', ...more });
    const at = (host) => `${g.root.replace('localhost', host)}/`;
    const first = await openBrowser(t, { ignoreHTTPSErrors: true });
    const [second, index] = [await first.context().newPage(), await first.context().newPage()];
    const link = `${at('grafana.test')}?a=%2F#/deep`;
    await first.goto(link);
    await fill(first);
    await first.keyboard.press('Enter');
    // The page says so once its WebSocket has answered.
    await first.getByText('hello from the page', { exact: true }).waitFor();
    equal(first.url(), link);

    await second.goto(at('gateway.test'));
    await second.getByRole('link', { name: /^wiki\.example\.test/ }).click();
    await second.getByText('hello from the page', { exact: true }).waitFor();
    equal(second.url(), at('wiki.example.test'));
    await index.goto(at('vault.test'));
    await index.getByText('is forbidden').waitFor();

    await index.getByRole('link', { name: 'All services' }).click();
    await index.getByRole('button', { name: 'Sign out' }).click();
    await index.getByText('You are signed out').waitFor();
    const statusOf = (page) => page.evaluate(async () => (await fetch('about')).status);
    deepEqual([await statusOf(first), await statusOf(second)], [401, 401]);
  });
}
