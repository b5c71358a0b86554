// One login in a real browser, as a team's user lives it. The gateway may be several replicas, and ask a cluster.
import { deepEqual, equal } from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { openBrowser, screenshot } from './browser.js';
import { withUrls } from './team.js';
import { listen } from './wire.js';

/** Gives each connection to the next replica, or with `eachRequest`, each request. `connections` counts them for each. */
export async function balancer(t, replicas, { eachRequest } = {}) {
  const connections = replicas.map(() => 0);
  let turn = 0;
  const next = () => {
    const index = turn++ % replicas.length;
    connections[index]++;
    return { host: '127.0.0.1', port: replicas[index].port };
  };
  const server = eachRequest
    ? http.createServer((request, reply) => {
        const { method, url: path, headers } = request;
        const relay = (answer) => answer.pipe(reply.writeHead(answer.statusCode, answer.rawHeaders));
        pipeline(request, http.request({ ...next(), method, path, headers, agent: false }, relay), () => {});
      })
    : createServer((socket) => pipeline(socket, connect(next()), socket, () => {}));
  return withUrls({ port: await listen(t, server), connections });
}

/** `web` and `wiki` are the demo's page, which opens a WebSocket. Alice may use those, and not `vault`. */
export async function liveOneLogin(t, front, provider) {
  provider.register(front.root);
  const first = await openBrowser(t, { ignoreHTTPSErrors: true });
  const pages = [first, await first.context().newPage(), await first.context().newPage()];
  const sockets = pages.map((page) => once(page, 'websocket'));
  const urls = [`${front.at('web')}?a=%2F#/deep/link?b=1`, front.at('wiki'), front.under('web')];
  await first.goto(urls[0]);
  await first.getByLabel('Name').fill('alice');
  await first.keyboard.press('Enter');
  for (const [i, page] of pages.entries()) {
    if (i > 0) await page.goto(urls[i]);
    await page.getByText('hello from the page', { exact: true }).waitFor();
    deepEqual(
      [page.url(), await page.evaluate(() => document.cookie)],
      [urls[i].replace(front.under('web'), front.at('web')), ''],
    );
  }
  equal(provider.logins, 1);

  const other = await first.context().newPage();
  equal((await other.goto(front.at('vault'))).status(), 403);
  await other.getByText('Signed in as alice@example.test').waitFor();
  await screenshot(other, 'forbidden');
  await other.goto(front.root);
  await screenshot(other, 'index-signed-in');
  const open = (await Promise.all(sockets)).map(([socket]) => socket);
  deepEqual(
    open.map((socket) => socket.isClosed()),
    [false, false, false],
  );
  const closed = open.map((socket) => socket.waitForEvent('close'));
  await other.getByRole('button', { name: 'Sign out' }).click();
  await other.getByText('You are signed out').waitFor();
  await screenshot(other, 'signed-out');
  for (const page of pages) {
    equal(await page.evaluate(async () => (await fetch('about')).status), 401);
  }
  await Promise.all(closed);
  for (const page of pages) {
    await page.reload();
    await page.getByText('You are signed out').waitFor();
  }
}
