// What the status page must get right wherever its services come from, and however many workers there are.
import { deepEqual, doesNotMatch, equal, match } from 'node:assert/strict';
import { test } from 'node:test';
import { needs, screenshot } from './browser.js';
import { replaceFile, tempFile } from './rig.js';
import { afterPolls, at, openPage, rowOf, signIn, unreadable, untilRow, untilText, untilTitle } from './status-page.js';
import { Backend, closedPort, response, responseHead, until } from './wire.js';

const LONG_NAME = `a-${'very'.repeat(14)}-long`;
const hang = () => {};
const cut = (peer) => void peer.socket.end(`${responseHead('200 OK', ['Content-Length: 100'])}half`);

export function statusPageTests(label, { host, start }) {
  const it = (name, run) => test(`${label}: ${name}`, needs(), run);
  const backend = (t, answer, port) => Backend.start(t, { host, answer, port });
  const app = async (t, answer) => ({ ports: [(await backend(t, answer)).port] });

  it('a service whose every request fails is failing until one succeeds, and says the latest cause', async (t) => {
    const [hung, cutting, deadPort] = [await backend(t, hang), await backend(t, cut), await closedPort()];
    const g = await start(t, {
      dead: { ports: [deadPort] },
      hung: { ports: [hung.port] },
      cutting: { ports: [cutting.port] },
      halved: { ...(await app(t)), spare: true },
    });
    const page = await openPage(t, g.adminUrl);
    await untilRow(page, 'dead', /not probed/);
    await untilRow(page, 'halved', /failing.*port spare \(81\): no endpoints/);

    equal((await g.send(at('dead'))).status, 503);
    equal((await g.send(at('cutting'))).complete, false);
    const waiting = g.open(at('hung'));
    await untilRow(page, 'hung', /degraded.*has not answered a request/);
    waiting.socket.resetAndDestroy();
    await untilRow(page, 'hung', /failing.*gave no reply in .*the client left/);
    await untilRow(page, 'dead', /failing.*connection refused.*· ([6-9]|\d\d+) s ago/);
    await untilRow(page, 'cutting', /failing.*sent a broken reply/);
    await untilText(page, '#verdict .bad', '4 failing of');
    await untilTitle(page, '4 failing · slashgate');
    // It is the gateway that remembers, and not the page.
    await page.reload();
    await untilText(page, '#verdict .bad', '4 failing of');

    const revived = await backend(t, response('500 Oops'), deadPort);
    equal((await g.send(at('dead'))).status, 500);
    await untilRow(page, 'dead', /failing.*answered 500/);
    await rowOf(page, 'dead').getByRole('link').click();
    await untilText(page, '#detail article', 'answered 500');
    doesNotMatch((await rowOf(page, 'dead').innerText()) + (await page.innerText('#detail')), /refused/);

    revived.answer = hung.answer = cutting.answer = undefined;
    for (const name of ['dead', 'hung', 'cutting']) equal((await g.send(at(name))).status, 200);
    for (const name of ['dead', 'hung', 'cutting']) await untilRow(page, name, /● ok.*its last request succeeded/);
    await untilText(page, '#verdict', '1 failing of');
    deepEqual((await rowOf(page, 'dead').locator('.number').allInnerTexts()).slice(1, 3), ['3', '2']);
    await page.keyboard.press('Escape');
    match(await page.innerText('#charts'), /\b7 since .*\b4 in all/s);
  });

  it('a token file that cannot be reloaded has a banner, and a removed token leads to the sign-in', async (t) => {
    const adminTokenFile = tempFile(t, 'admin-tokens', 'first\n');
    const tokenAuthFile = tempFile(t, 'user-tokens', 'secret,alice,1\n');
    const g = await start(t, { web: await app(t) }, { adminTokenFile, tokenAuthFile });
    const page = await openPage(t, g.adminUrl);
    await signIn(page, 'first');
    for (const [file, good] of [
      [tokenAuthFile, 'other,bob,2\n'],
      [adminTokenFile, 'first,ann,1\nsecond\n'],
    ]) {
      replaceFile(file, `${good}too,few\n`);
      await untilText(page, '#alerts', new RegExp(`${file} could not be reloaded.*has ended.*too few columns`));
      await untilText(page, '#verdict .partial', '1 warning');
      await untilTitle(page, '1 warning · slashgate');
      replaceFile(file, good);
      await page.locator('#alerts p').waitFor({ state: 'detached' });
    }
    replaceFile(adminTokenFile, 'second\n');
    await signIn(page, 'second');
    await untilRow(page, 'web', /1\/1 ready/);
  });

  it('a search finds exact names and pods, and the details follow it and have every endpoint', async (t) => {
    const first = await closedPort();
    const g = await start(t, {
      // These fail, and so would fill the table before the one that is asked for.
      ...Object.fromEntries(Array.from({ length: 201 }, (_, i) => [`a-web-${i}`, { ports: [] }])),
      web: await app(t),
      wide: { ports: Array.from({ length: 103 }, (_, i) => first + i) },
    });
    const page = await openPage(t, g.adminUrl);
    const search = page.getByLabel('Search services');
    await page.getByRole('button', { name: /^Show \d+ more$/ }).click();
    await rowOf(page, 'wide').waitFor();
    await rowOf(page, 'a-web-1').getByRole('link').click();
    await untilText(page, '#detail-title', /^default\/a-web-1$/);

    await search.fill('web');
    await untilText(page, '#services tr:first-child a', /^default\/web$/);
    await untilText(page, '#details', /^\s*default\/web\s.*web-0/s);
    await search.press('Enter');
    await page.getByText('Requests a second · default/web', { exact: true }).waitFor();

    await search.fill('wide-99');
    await search.press('Enter');
    await page.waitForURL(/#default\/wide$/);
    await untilText(page, '#services tr:only-child', 'pod wide-99');
    match(await page.locator('#detail article').first().innerText(), /wide-99 /);
    await page.getByRole('button', { name: 'Show all 103 endpoints' }).click();
    await page.locator('#detail article').nth(102).waitFor();

    await search.fill('nothing-of-the-kind');
    await untilText(page, '#more', 'No service matches');
    deepEqual([await page.innerText('#detail-title'), await page.innerText('#detail')], ['Details', '']);
  });

  it('a click and a selection outlast redraws, also when their row moves', async (t) => {
    const g = await start(t, {
      alpha: await app(t),
      omega: await app(t, response('500 Oops')),
      zulu: await app(t, response('502 Oops')),
    });
    const page = await openPage(t, g.adminUrl);
    await rowOf(page, 'alpha').getByRole('link').hover();
    await page.mouse.down();
    await g.send(at('omega'));
    await afterPolls(page, 2);
    await page.mouse.up();
    await page.waitForURL(/#default\/alpha$/);
    await untilText(page, '#services tr:first-child', /omega.*answered 500/);

    const selected = () => page.evaluate(() => `${getSelection()}`);
    for (const [selector, text] of [
      ['#services tr:has([href$=omega]) .why span', /answered 500$/],
      ['#services [href$=alpha]', /^default\/alpha$/],
      ['#detail article span', /:\d+$/],
    ]) {
      await page
        .locator(selector)
        .first()
        .evaluate((node) =>
          getSelection().setBaseAndExtent(node.firstChild, 0, node.firstChild, node.firstChild.length),
        );
      await g.send(at(selector.includes('alpha') ? 'zulu' : 'omega'));
      await afterPolls(page, 1);
      match(await selected(), text);
    }
  });

  it('"Try a URL" shows what a client gets', async (t) => {
    const [kept, slow] = [await backend(t), await backend(t, hang)];
    const moved = await backend(t, response('302 Found', ['Location: /login?secret=1']));
    const g = await start(t, {
      kept: { ports: [kept.port], settings: { 'keep-prefix': 'true' } },
      moved: { ports: [moved.port] },
      slow: { ports: [slow.port] },
    });
    const page = await openPage(t, g.adminUrl);
    const ask = async (button, url) => {
      await page.getByLabel('Try a URL').fill(url);
      await page.getByRole('button', { name: button }).click();
    };

    await ask('Probe', `${g.host}${at('kept')}a`);
    await untilText(page, '#answer', /GET \/namespaces\/.*\/proxy\/a HTTP.*● 200/);
    await g.send(`${at('kept')}a`);
    const [probed, proxied] = kept.seen.map(({ target, get }) => [target, get('host'), get('x-forwarded-prefix')]);
    deepEqual(probed, proxied);

    await ask('Probe', at('moved'));
    await untilText(page, '#answer', /302, a redirect to \/login · /);
    equal(moved.seen.length, 1);

    await ask('Probe', `${at('slow')}first`);
    const { peer } = await slow.untilHit('/first');
    await afterPolls(page, 2);
    peer.write(response('201 Created'));
    await untilText(page, '#answer', '● 201');

    await ask('Probe', `${at('slow')}second`);
    const late = await slow.untilHit('/second');
    await ask('Explain', `${at('kept')}newer`);
    await untilText(page, '#answer', '/newer HTTP');
    await until('the older probe to be called off', () => late.peer.closed);
    await afterPolls(page, 1);
    match(await page.innerText('#answer'), /\/newer HTTP/);

    for (const [typed, url] of [
      [`${g.host}${at('kept')}b`, `http://${g.host}${at('kept')}b`],
      [`kept.default.localhost:${g.port}/c`, `http://kept.default.localhost:${g.port}/c`],
      [`${at('kept')}d`, `${g.url}${at('kept')}d`],
    ]) {
      const [tab] = await Promise.all([page.context().waitForEvent('page'), ask('Open', typed)]);
      // A gateway that follows a cluster sends the tab on to the hostname.
      const moved = `http://kept.default.localhost:${g.port}${new URL(url).pathname}`;
      await tab.waitForURL(({ href }) => href === url || href === moved);
      equal(await tab.innerText('body'), 'ok');
      await tab.close();
    }
  });

  it('the page, the index and an error can be read at 390 and 1280 px, with the longest name', async (t) => {
    const g = await start(t, { [LONG_NAME]: { ports: [await closedPort()] }, web: await app(t), idle: { ports: [] } });
    await Promise.all([g.send(at(LONG_NAME)), g.send(at('web'))]);
    const page = await openPage(t, g.adminUrl);
    for (const [name, url, ready, parts] of [
      ['status', g.adminUrl, '#detail article', '#services a, #services .why span, #detail a, #detail-title, #verdict'],
      ['index', g.url, 'tbody a', 'tbody a, tbody strong'],
      ['error', g.url + at(LONG_NAME), 'a', 'h1, a'],
    ]) {
      await page.goto(url);
      await page.locator(ready).first().waitFor();
      for (const width of [390, 1280]) {
        await page.setViewportSize({ width, height: 800 });
        deepEqual(await unreadable(page, parts), [], `${name} at ${width} px`);
        for (const colorScheme of ['light', 'dark']) {
          await page.emulateMedia({ colorScheme });
          await screenshot(page, `${name}-${label.replace(/\W+/g, '-')}-${width}-${colorScheme}`);
        }
      }
    }
  });

  it('links work from where the visitor is, and error pages lead to the index', async (t) => {
    const g = await start(t, { web: await app(t) }, { acceptHosts: '^gate\\.test$' });
    const page = await openPage(t, `http://gate.test:${g.port}${at('absent')}`);
    const links = () => page.locator('tr', { hasText: 'default/web' }).getByRole('link');
    const hrefs = () => links().evaluateAll((all) => all.map(({ href }) => href));
    await page.getByRole('link', { name: 'All services' }).click();
    await links().waitFor();
    deepEqual(await hrefs(), [`http://gate.test:${g.port}${at('web:http')}`]);

    for (const url of [`http://absent.default.localhost:${g.port}/a`, `http://${g.host}/no/such/page`]) {
      await page.goto(url);
      await page.getByRole('link', { name: 'All services' }).click();
      await links().first().click();
      await page.waitForURL(`http://web.default.localhost:${g.port}/`);
      equal(await page.innerText('body'), 'ok');
    }
  });

  it('it says so while the gateway is away, and shows nothing old after a restart', async (t) => {
    const [listen, adminListen] = [`127.0.0.1:${await closedPort()}`, `127.0.0.1:${await closedPort()}`];
    const flaky = await backend(t, cut);
    const g = await start(t, { web: { ports: [flaky.port] } }, { listen, adminListen });
    await g.send(at('web'));
    flaky.answer = undefined;
    await g.send(at('web'));
    const page = await openPage(t, g.adminUrl);
    await untilText(page, '#events', 'BackendFailed');
    await untilText(page, '#feed', 'live');

    await g.gateway.close();
    await untilText(page, '#verdict .bad', 'The gateway does not answer');
    await untilText(page, '#feed', 'reconnecting');
    await untilTitle(page, 'No answer · slashgate');
    match(await page.innerText('#alerts'), /What is shown here is from/);

    await start(t, { other: { ports: [flaky.port] } }, { listen, adminListen });
    await untilRow(page, 'other', /1\/1 ready/);
    await untilText(page, '#feed', 'live');
    await page.locator('#alerts p').waitFor({ state: 'detached' });
    doesNotMatch(await page.innerText('#events'), /BackendFailed/);
    match(await page.innerText('#charts'), /\b0 since/);
    await untilTitle(page, 'slashgate');
  });
}
