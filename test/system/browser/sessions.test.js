// What a session must survive in a real browser, and what must not survive it.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import { needs, openBrowser, screenshot } from '../../support/browser.js';
import { tempFile, tempFolder } from '../../support/rig.js';
import { balancer } from '../../support/single-sign-on.js';
import { oidcTeam, TOKENS, tokenTeam, withUrls } from '../../support/team.js';
import { closedPort, listen } from '../../support/wire.js';

const NAMED = ['web', 'wiki', 'vault'].map((name) => `${name}:identity-headers=true`);
const UPLOAD = `<form method="post" enctype="multipart/form-data" action="/upload">
<input name="note" value="hi"><input type="file" name="file"><button>Upload</button></form>`;

/** Its page and its data name the user, and ask to be cached for an hour. It notes each POST's body. */
async function personalApp(t) {
  const posts = [];
  const server = createServer(async (request, reply) => {
    const user = request.headers['x-remote-user'].split('@')[0];
    if (request.method === 'POST') posts.push(await buffer(request));
    const isData = request.url === '/data';
    reply.writeHead(200, { 'content-type': isData ? 'text/plain' : 'text/html', 'cache-control': 'max-age=3600' });
    reply.end(
      isData
        ? `data of ${user}`
        : `<h1>${request.method} by ${user}</h1>${UPLOAD}<a href="/.slashgate/sign-out">Leave</a>`,
    );
  });
  return { posts, url: `http://127.0.0.1:${await listen(t, server)}` };
}

const WAYS = {
  tokens: {
    team: (t, options) =>
      tokenTeam(t, { tokenAuthFile: tempFile(t, 'tokens', `${TOKENS}cy-secret,cy,3,devs\n`), ...options }),
    async enter(page, name) {
      await page.getByLabel('Token').fill(`${name}-secret`);
      await page.keyboard.press('Enter');
    },
    async again() {},
  },
  'a provider': {
    async team(t, options) {
      const g = await oidcTeam(t, options);
      g.provider.groups.cy = ['devs'];
      return g;
    },
    async enter(page, name) {
      await page.getByLabel('Name').fill(name);
      await page.keyboard.press('Enter');
    },
    again: (page) => page.getByRole('link', { name: /^Sign in with/ }).click(),
  },
};

const sees = (page, text) => page.getByText(text).waitFor();
const statusIn = (page) => page.evaluate(async () => (await fetch('/data', { cache: 'no-store' })).status);

async function signOut(page, g) {
  await page.goto(g.root);
  await page.getByRole('button', { name: 'Sign out' }).click();
  await sees(page, 'You are signed out');
}

for (const [way, { team, enter, again }] of Object.entries(WAYS)) {
  const scene = async (t, options, launchOptions) => {
    const app = await personalApp(t);
    const g = await team(t, { backend: app, set: NAMED, ...options });
    const page = await openBrowser(t, { ignoreHTTPSErrors: true }, launchOptions);
    const signIn = async (url = g.at('web')) => {
      await page.goto(url);
      await enter(page, 'alice');
      await sees(page, 'GET by alice');
    };
    return { g, app, page, signIn, newTab: () => page.context().newPage() };
  };

  test(
    `${way}: a session outlasts a restart, and so does its end, for a copy of its cookie too`,
    needs(),
    async (t) => {
      const { g, page, signIn } = await scene(t, {
        sessionStore: tempFolder(t),
        listen: `127.0.0.1:${await closedPort()}`,
      });
      await signIn();
      await g.gateway.close();
      const second = await g.replica();
      equal(await statusIn(page), 200);
      const copy = await page.context().cookies();
      await signOut(page, g);
      await second.gateway.close();
      await g.replica();
      await page.context().addCookies(copy);
      equal((await page.goto(g.root)).status(), 401);
      await page.goto(g.at('web'));
      await sees(page, 'You are signed out');
    },
  );

  test(`${way}: after a sign-in from two tabs, a sign-out in one signs the browser out`, needs(), async (t) => {
    const { g, page, newTab } = await scene(t);
    const tabs = [page, await newTab()];
    await Promise.all(tabs.map((tab, i) => tab.goto(g.at(['web', 'wiki'][i]))));
    for (const tab of tabs) await tab.locator('input').first().waitFor();
    for (const tab of tabs) {
      await enter(tab, 'alice');
      await sees(tab, 'GET by alice');
    }
    equal(await statusIn(page), 200);
    await tabs[1].getByRole('link', { name: 'Leave' }).click();
    await tabs[1].getByRole('button', { name: 'Sign out' }).click();
    await sees(tabs[1], 'You are signed out');
    equal(await statusIn(page), 401);
  });

  for (const domain of ['localhost', 'gateway.test']) {
    test(`${way}: under ${domain}, no cache shows a user's page or data after the sign-out`, needs(), async (t) => {
      // Playwright turns off the cache that keeps whole pages for Back.
      const { g, page } = await scene(t, { domain }, { ignoreDefaultArgs: ['--disable-back-forward-cache'] });
      withUrls(g, `http://${domain}:${g.port}`).provider?.register(g.root);
      const data = () => page.evaluate(async () => (await fetch('/data')).text());
      await page.goto(g.root);
      await enter(page, 'alice');
      await sees(page, 'Signed in as');
      await page.goto(g.at('web'));
      await sees(page, 'GET by alice');
      equal(await data(), 'data of alice');
      await signOut(page, g);
      await page.evaluate(() => void setTimeout(() => history.go(-2)));
      await page.waitForURL(/to=http.*web\.default/, { waitUntil: 'commit' });
      await sees(page, 'You are signed out');
      await page.goto(`${g.at('web')}data`);
      await sees(page, 'You are signed out');
      await page.goto(g.root);
      await again(page);
      await enter(page, 'cy');
      await sees(page, 'Signed in as');
      await page.goto(g.at('web'));
      await sees(page, 'GET by cy');
      equal(await data(), 'data of cy');
    });
  }

  test(`${way}: ten restored tabs each go on to their own URL after a sign-in in one`, needs(), async (t) => {
    const { g, page, newTab } = await scene(t);
    const urls = Array.from({ length: 10 }, (_, i) => `${g.at(i % 2 ? 'wiki' : 'web')}p/${i}?${'q'.repeat(500)}#f${i}`);
    const tabs = [page, ...(await Promise.all(urls.slice(1).map(newTab)))];
    // Without a screen, Chromium calls every tab visible.
    for (const tab of tabs.slice(1))
      await tab.addInitScript(() => Object.defineProperty(document, 'hidden', { get: () => !window.isShown }));
    const show = () => {
      window.isShown = true;
      dispatchEvent(new Event('visibilitychange'));
    };
    await Promise.all(tabs.map((tab, i) => tab.goto(urls[i], { waitUntil: 'commit' })));
    await Promise.all(tabs.slice(1).map((tab) => tab.getByRole('heading', { name: 'Sign in' }).waitFor()));
    await enter(page, 'alice');
    for (const [i, tab] of tabs.entries()) {
      if (i % 2) await tab.reload();
      else if (i > 0) await tab.evaluate(show);
      await sees(tab, 'GET by alice');
      equal(tab.url(), urls[i]);
    }
    equal(g.provider?.logins ?? 1, 1);
    const cookies = await page.context().cookies();
    for (const { name, value } of cookies.filter(({ name }) => name.includes('slashgate')))
      ok(name.length + value.length < 100, name);
  });

  test(`${way}: a form with a file that outlasts its session is sent after a sign-in`, needs(), async (t) => {
    const { g, app, page, signIn, newTab } = await scene(t);
    await signIn();
    const content = createHash('shake256', { outputLength: 5 << 20 })
      .update('file')
      .digest();
    await page.locator('[type=file]').setInputFiles(tempFile(t, 'photo.bin', content));
    await signOut(await newTab(), g);
    await page.getByRole('button', { name: 'Upload' }).click();
    await sees(page, 'nothing was sent');
    await screenshot(page, 'unsent-form');
    deepEqual(app.posts, []);
    const [tab] = await Promise.all([page.context().waitForEvent('page'), page.getByRole('link').click()]);
    await again(tab);
    await enter(tab, 'alice');
    await sees(tab, 'GET by alice');
    await page.getByRole('button', { name: 'Send the form' }).click();
    await sees(page, 'POST by alice');
    deepEqual([app.posts.length, app.posts[0].includes(content), app.posts[0].includes('hi\r\n')], [1, true, true]);
  });

  test(`${way}: the 403 page offers another account, which leads back to the page`, needs(), async (t) => {
    const { g, page } = await scene(t);
    for (const url of [g.at('web'), g.under('wiki')]) {
      await page.context().clearCookies();
      await page.goto(`${url}a?b=1`);
      await enter(page, 'bob');
      await sees(page, 'is forbidden');
      await screenshot(page, 'another-account');
      await page.getByRole('button', { name: 'Use another account' }).click();
      await again(page);
      await enter(page, 'alice');
      await sees(page, 'GET by alice');
      match(page.url(), /^http:\/\/(web|wiki)\.default\.localhost:\d+\/a\?b=1$/);
    }
  });

  test(`${way}: replicas without a shared store give a page that names the flag`, needs(), async (t) => {
    const { g, page } = await scene(t);
    // Every request gets a connection of its own, and so the other replica.
    const front = await balancer(t, [g, await g.replica()], { eachRequest: true });
    g.provider?.register(front.root);
    await page.goto(front.at('web'));
    await enter(page, 'alice');
    await sees(page, '--session-store');
  });
}
