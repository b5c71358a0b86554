// A user of the status page finds one failing POST in heavy traffic, copies it as curl, and replays it after a fix.
import { deepEqual, equal, match } from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { Agent, request } from 'node:http';
import { promisify } from 'node:util';
import { screenshot } from './browser.js';
import { openPage, unreadable, untilText } from './status-page.js';

const TICK_MS = 20;
/** With the tick, this offers 500 requests a second. A busy machine sends fewer, and nothing depends on the rate. */
const PER_TICK = 10;
const MAX_REQUESTS = 30_000;
const MAX_WAITING = 50;
const ORDER = '{"sku":"teapot","quantity":2}';

/** A backend, which also runs in the lab's pods. Orders fail until `/fix` is asked for. */
export function shop({ method, url }, reply) {
  globalThis.isFixed = url === '/fix' || (url !== '/break' && globalThis.isFixed);
  if (method !== 'POST') return reply.end('ok');
  const error = 'column "gift_wrap" does not exist <img src=x onerror="document.title=1">';
  reply.writeHead(globalThis.isFixed ? 201 : 500, { 'content-type': 'application/json' });
  return reply.end(JSON.stringify(globalThis.isFixed ? { order: 1042 } : { error }));
}

/** Returns the function that stops it, and that tells the rate. */
export function startLoad(t, url) {
  const agent = new Agent({ keepAlive: true, maxSockets: 8 });
  const startedAt = performance.now();
  let [sent, ended] = [0, 0];
  const timer = setInterval(() => {
    const due = Math.min(MAX_REQUESTS, (PER_TICK * (performance.now() - startedAt)) / TICK_MS);
    while (sent < due && sent - ended < MAX_WAITING) {
      const call = request(`${url}/products/${sent++ % 100}`, { agent }, (reply) => reply.resume());
      call
        .on('close', () => ended++)
        .on('error', () => {})
        .end();
    }
  }, TICK_MS).unref();
  const stop = () => {
    clearInterval(timer);
    agent.destroy();
    return Math.round((1000 * ended) / (performance.now() - startedAt));
  };
  t.after(stop);
  return stop;
}

/** Each way to use the page counts its steps. A step by keyboard is the keys that reach a control, and Enter. */
function userOf(page, byKeyboard) {
  const user = {
    steps: 0,
    async use(control) {
      user.steps++;
      if (!byKeyboard) return control.click();
      await control.waitFor();
      const whereIs = (wanted) =>
        wanted === document.activeElement
          ? undefined
          : document.activeElement.compareDocumentPosition(wanted) & Node.DOCUMENT_POSITION_FOLLOWING
            ? 'Tab'
            : 'Shift+Tab';
      for (let presses = 0; ; presses++) {
        const key = await control.evaluate(whereIs);
        if (!key) return page.keyboard.press('Enter');
        if (presses > 30) throw new Error(`the keyboard does not reach ${control}`);
        await page.keyboard.press(key);
      }
    },
  };
  return user;
}

/** `appUrl` leads to `shop`, which is the service `key`. Capture is off at the start. */
export async function findsTheFailure(t, { pageUrl, appUrl, key, byKeyboard, ...contextOptions }) {
  const order = async () => {
    const reply = await fetch(`${appUrl}/orders?coupon=spring`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: ORDER,
    });
    return reply.text();
  };
  await fetch(`${appUrl}/break`);
  const page = await openPage(t, 'about:blank', {
    permissions: ['clipboard-read', 'clipboard-write'],
    ...contextOptions,
  });
  const stopLoad = startLoad(t, appUrl);
  await order();
  await page.goto(pageUrl);
  const user = userOf(page, byKeyboard);
  const button = (name) => page.getByRole('button', { name, exact: true });

  await user.use(page.getByRole('link', { name: key, exact: true }));
  await untilText(page, '#requests li:only-child', /500\s*POST \/orders/);
  await page.locator('#requests:focus').waitFor();
  await user.use(page.getByRole('switch', { name: `Capture ${key}` }));
  await untilText(page, '#capture', /1[45]:\d\d left/);
  const failure = await order();
  await user.use(page.locator('#requests a', { hasText: 'captured' }));
  await untilText(page, '#reply-body', 'gift_wrap');
  equal(user.steps, 3);

  await page.locator('#request:focus').waitFor();
  match(await page.innerText('#request-body pre'), /^\{\n +"sku": "teapot"/);
  match(await page.innerText('#request-headers .added >> nth=0'), /^\+ X-Forwarded-/);
  equal(await page.locator('#request img').count(), 0);
  deepEqual(await unreadable(page, '#request :is(h3, pre, button), #requests a, #capture button'), []);
  await user.use(button('Copy as curl'));
  await untilText(page, '#request-result', 'Copied');
  await screenshot(page, `inspector-${t.name.replace(/\W+/g, '-').slice(0, 40)}`);
  const command = await page.evaluate(() => navigator.clipboard.readText());
  const env = { ...process.env, no_proxy: '*' };
  equal((await promisify(execFile)('sh', ['-c', command], { env })).stdout, failure);

  await fetch(`${appUrl}/fix`);
  const questions = [];
  page.on('dialog', (dialog) => questions.push(dialog.message()) && dialog.accept());
  await user.use(button('Replay'));
  await untilText(page, '#request', /201 POST.*a replay of.*"order": 1042/s);
  match(`${questions}`, /^Send POST \S+ again\? It may change something/);
  t.diagnostic(`${stopLoad()} requests a second were answered meanwhile`);
}
