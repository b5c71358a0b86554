// A browser sends no cookie for a web app manifest, even for a user who is signed in.
import { deepEqual } from 'node:assert/strict';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { needs, openBrowser } from '../../support/browser.js';
import { oidcTeam } from '../../support/team.js';
import { listen } from '../../support/wire.js';

const MANIFEST = '{"name":"The app"}';

test('a web app manifest loads with public-paths, and is a 401 without', needs(), async (t) => {
  const app = createServer(({ url }, reply) => {
    if (url === '/app.webmanifest') reply.setHeader('content-type', 'application/manifest+json').end(MANIFEST);
    else
      reply.setHeader('content-type', 'text/html').end('<link rel="manifest" href="/app.webmanifest"><h1>The app</h1>');
  });
  const backend = { url: `http://127.0.0.1:${await listen(t, app)}` };
  const g = await oidcTeam(t, { backend, set: 'web:public-paths=/app.webmanifest' });
  const page = await openBrowser(t, { ignoreHTTPSErrors: true });
  const devtools = await page.context().newCDPSession(page);
  const manifest = async () => {
    await page.getByRole('heading', { name: 'The app' }).waitFor();
    return (await devtools.send('Page.getAppManifest')).data === MANIFEST;
  };
  await page.goto(g.at('web'));
  await page.getByLabel('Name').fill('alice');
  await page.keyboard.press('Enter');
  const withSetting = await manifest();
  await page.goto(g.at('wiki'));
  deepEqual([withSetting, await manifest()], [true, false]);
  const asked = g.logs.filter(({ path }) => path === '/app.webmanifest');
  deepEqual(
    new Set(asked.map(({ service, status, user }) => `${service} ${status} ${user}`)),
    new Set(['web 200 undefined', 'wiki 401 undefined']),
  );
});
