import { deepEqual, equal } from 'node:assert/strict';
import { test } from 'node:test';
import { needs } from '../../support/browser.js';
import { pod, rig, service, tempFile } from '../../support/rig.js';
import { at, fromFakeCluster, fromFiles, openPage, signIn, untilRow, untilText } from '../../support/status-page.js';
import { statusPageTests } from '../../support/status-suite.js';

statusPageTests('files', fromFiles());
statusPageTests('2 workers', fromFiles({ workers: 2 }));
statusPageTests('port-forward', fromFakeCluster());

test('the headline is not green for a service that nothing has checked', needs(), async (t) => {
  const g = await rig(t);
  const page = await openPage(t, g.adminUrl);
  await untilText(page, '#verdict .unknown', '1 service, 1 unchecked');
  await untilRow(page, 'web', /unchecked.*not probed, and no request has been answered yet/);
  await g.send(at('web'));
  await untilText(page, '#verdict .good', '1 service, none failing');
});

test('a link under .localhost comes with what to do where it finds no server', needs(), async (t) => {
  const page = await openPage(t, `${(await rig(t)).adminUrl}/#default/web`);
  await untilText(page, '#detail', '127.0.0.1 web.default.localhost');
});

test('a session that ends before the first poll is no outage', needs(), async (t) => {
  const g = await rig(t, { adminTokenFile: tempFile(t, 'tokens', 'root\n') });
  const page = await openPage(t, g.adminUrl);
  await signIn(page, 'root');
  const held = [];
  await page.route(/page\/overview/, (route) => held.push(route));
  await Promise.all([page.waitForRequest(/page\/overview/), page.reload()]);
  await page.context().clearCookies();
  await page.unroute(/page\/overview/);
  await untilText(page, '#verdict', 'Not signed in');
  await page.getByRole('button', { name: 'Sign in' }).click();
  await signIn(page, 'root');
});

test('a chosen service that is removed, and a pod without a service, are called that', needs(), async (t) => {
  const lone = pod('lone-0', 1, {}, { app: 'lone' });
  const g = await rig(t, { objects: [service(), service('other'), lone] });
  const page = await openPage(t, `${g.adminUrl}/#default/web`);
  await untilText(page, '#detail', 'no endpoints');
  await g.save([service('other'), lone]);
  await untilText(page, '#detail', 'there is no service "default/web"');
  equal(await page.innerText('#detail-title'), 'default/web');
  await page.getByLabel('Search services').fill('lone-0');
  await untilText(page, '#more', 'The pod default/lone-0 belongs to no service');
  deepEqual(await page.locator('#services tr').count(), 0);
});

test('the headline is not green while the gateway hangs', needs(), async (t) => {
  const g = await rig(t);
  await g.send(at('web'));
  const page = await openPage(t, g.adminUrl);
  await untilText(page, '#verdict .good', 'none failing');
  // The title moves on once the poll times out, so it is the page that watches for it.
  await page.evaluate(() => {
    new MutationObserver(() => {
      if (document.title === 'Waiting · slashgate')
        window.toneWhileWaiting = document.querySelector('#verdict span').className;
    }).observe(document.head, { childList: true, subtree: true });
  });
  await page.route(/page\/overview/, () => {});
  equal(await (await page.waitForFunction(() => window.toneWhileWaiting)).jsonValue(), 'unknown');
  await page.unroute(/page\/overview/);
  await untilText(page, '#verdict .good', 'none failing');
});
