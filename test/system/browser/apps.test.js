// The recipes of docs/web-apps.md, with the real programs and a real browser.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { Server as SocketIoServer } from 'socket.io';
import { createServer as createViteServer } from 'vite';
import { needs, openBrowser, PATIENCE_MS, screenshot } from '../../support/browser.js';
import { launch } from '../../support/cli.js';
import { FakeCluster } from '../../support/fake-cluster.js';
import { program } from '../../support/programs.js';
import { NS, P, pod, rig, service, tempFile, tempFolder } from '../../support/rig.js';
import { closedPort, listen, until } from '../../support/wire.js';

const gatewayTo = (t, port, options) => rig(t, { service: `web=http://127.0.0.1:${port}`, ...options });
const underPrefix = (g) => `http://localhost:${g.port}${P}/`;
const underHostname = (g) => `http://web.default.localhost:${g.port}/`;

/** Gateways that send a browser from the prefix to the hostname. Each resolves to the prefix's URL, once `page` may open it. */
const GUARDED = {
  async 'through proxy'(t, _page, port, set) {
    const cluster = await FakeCluster.start(t);
    cluster.deploy('web', [port]);
    return underPrefix(await cluster.proxy(t, set ? ['--set', set] : []));
  },
  async 'with sign-in'(t, page, port, set) {
    const g = await gatewayTo(t, port, { set, tokenAuthFile: tempFile(t, 'tokens.csv', 'the-secret-of-ann,ann,1\n') });
    await page.goto(`http://localhost:${g.port}/`);
    await page.getByLabel('Token').fill('the-secret-of-ann');
    await page.getByRole('button', { name: 'Sign in' }).click();
    await page.getByRole('heading', { name: 'Services' }).waitFor();
    return underPrefix(g);
  },
};

/** Records the page's requests and WebSockets. An app that slips past the gateway would otherwise seem to work. */
function watch(page, base) {
  const urls = [];
  const sockets = [];
  page.on('request', (request) => urls.push(request.url()));
  page.on('websocket', (socket) => sockets.push(socket.url().replace(/^ws/, 'http')));
  const strays = () => [...urls, ...sockets].filter((url) => url.startsWith('http') && !url.startsWith(base));
  return { sockets, strays };
}

/** Starts a server in a folder of its own. It is asked to stop, and so to stop its children, before the folder goes. */
async function startServer(t, name, prepare, ready) {
  let child;
  t.after(() => child?.kill() && child.ended);
  const folder = tempFolder(t);
  const { args, env } = prepare(folder);
  child = launch(t, [program(name), ...args], { cwd: folder, env });
  await child.untilOutput(ready, PATIENCE_MS);
}

async function startPrometheus(t, port, flags) {
  const args = [
    `--config.file=${tempFile(t, 'prometheus.yml', 'scrape_configs: []\n')}`,
    `--web.listen-address=127.0.0.1:${port}`,
    '--storage.tsdb.path=data',
    ...flags,
  ];
  await startServer(t, 'prometheus', () => ({ args }), /ready to receive web requests/);
}

async function askPrometheus(page) {
  await page.locator('textarea[name=expr]').fill('vector(6 * 7)');
  await page.getByRole('button', { name: 'Execute' }).click();
  await page.getByRole('cell', { name: '42', exact: true }).waitFor();
}

for (const [way, baseOf, flagsFor] of [
  ['prefix', underPrefix, (base) => [`--web.external-url=${base}`, '--web.route-prefix=/']],
  ['hostname', underHostname, () => []],
]) {
  test(`Prometheus answers a query under the ${way}`, needs('prometheus'), async (t) => {
    const page = await openBrowser(t);
    const port = await closedPort();
    const base = baseOf(await gatewayTo(t, port));
    await startPrometheus(t, port, flagsFor(base));
    const { strays } = watch(page, base);

    await page.goto(base);
    await askPrometheus(page);
    await screenshot(page, `prometheus-${way}`);
    deepEqual(strays(), []);
  });
}

const TOKEN = 'a-token-for-tests';
const ONLINE_FEATURES = {
  '@jupyterlab/apputils-extension:announcements': true,
  '@jupyterlab/extensionmanager-extension': true,
};

async function startJupyter(t, port, flags) {
  const args = [
    '--no-browser',
    '--allow-root',
    '--ip=127.0.0.1',
    `--port=${port}`,
    '--ServerApp.port_retries=0',
    `--IdentityProvider.token=${TOKEN}`,
    '--LabApp.news_url=None',
    '--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate',
    '--LabApp.extension_manager=readonly',
    ...flags,
  ];
  const prepare = (folder) => {
    const config = join(folder, '.config');
    mkdirSync(join(config, 'labconfig'), { recursive: true });
    writeFileSync(
      join(config, 'labconfig', 'page_config.json'),
      JSON.stringify({ disabledExtensions: ONLINE_FEATURES }),
    );
    const env = {
      HOME: folder,
      JUPYTER_CONFIG_DIR: config,
      JUPYTER_DATA_DIR: join(folder, '.data'),
      JUPYTER_RUNTIME_DIR: join(folder, '.runtime'),
    };
    return { args, env };
  };
  await startServer(t, 'jupyter-lab', prepare, /is running at/);
  // It says so a moment before it listens.
  const answers = () => fetch(`http://127.0.0.1:${port}/`, { redirect: 'manual' }).catch(() => false);
  await until('Jupyter to answer', answers, PATIENCE_MS);
}

async function runCell(page) {
  await page.locator('#password_input').fill(TOKEN);
  await page.locator('#login_submit').click();
  await page.locator('.jp-LauncherCard[data-category=Notebook]').first().click();
  await page.locator('.jp-Notebook-ExecutionIndicator[data-status=idle]').waitFor();
  await page.getByText(/\| Idle$/).waitFor();
  await page.locator('.jp-Notebook .cm-content').first().fill('6 * 7');
  await page.keyboard.press('Shift+Enter');
  equal((await page.locator('.jp-OutputArea-output pre').textContent()).trim(), '42');
}

for (const [way, baseOf, options, flags] of [
  ['prefix', underPrefix, { set: 'web:keep-prefix=true' }, [`--ServerApp.base_url=${P}/`]],
  ['hostname', underHostname, {}, ['--ServerApp.local_hostnames=web.default.localhost']],
]) {
  test(`JupyterLab logs in and runs a cell under the ${way}`, needs('jupyter-lab'), async (t) => {
    const page = await openBrowser(t);
    const port = await closedPort();
    const base = baseOf(await gatewayTo(t, port, options));
    await startJupyter(t, port, flags);
    const { sockets, strays } = watch(page, base);

    await page.goto(base);
    await runCell(page);
    await screenshot(page, `jupyterlab-${way}`);
    ok(sockets.some((url) => url.startsWith(`${base}api/kernels/`)));
    deepEqual(strays(), []);
  });
}

/** `baseFor` starts a gateway to Vite's port, and resolves to the URL to open. */
async function editInVite(t, page, baseFor) {
  let vite;
  t.after(() => vite?.close());
  const root = tempFolder(t);
  const say = (text) =>
    writeFileSync(
      join(root, 'main.js'),
      `document.querySelector('h1').textContent = '${text}';\nimport.meta.hot.accept();\n`,
    );
  writeFileSync(
    join(root, 'index.html'),
    '<!doctype html><h1></h1><input><script type="module" src="/main.js"></script>',
  );
  say('Before the edit');
  const server = { host: '127.0.0.1', port: await closedPort(), strictPort: true };
  vite = await createViteServer({ root, configFile: false, logLevel: 'silent', server });
  await vite.listen();
  const base = await baseFor(server.port);
  const { sockets, strays } = watch(page, base);

  const connected = page.waitForEvent('console', (message) => message.text().includes('[vite] connected'));
  await Promise.all([connected, page.goto(base)]);
  await page.getByText('Before the edit').waitFor();
  await page.locator('input').fill('a reload would lose this');
  const watched = () => Object.values(vite.watcher.getWatched()).flat().includes('main.js');
  await until('Vite to watch the module', watched, PATIENCE_MS);
  say('After the edit');
  await page.getByText('After the edit').waitFor();
  equal(await page.locator('input').inputValue(), 'a reload would lose this');
  equal(sockets.length, 1);
  return strays();
}

test('Vite replaces a module without a reload, under a hostname', needs(), async (t) => {
  const page = await openBrowser(t);
  deepEqual(await editInVite(t, page, async (port) => underHostname(await gatewayTo(t, port))), []);
  await screenshot(page, 'vite-hostname');
});

for (const [way, start] of Object.entries(GUARDED)) {
  const isUnderHostname = (page) => match(page.url(), /^http:\/\/web\.default\./);

  test(`Prometheus, set up for its prefix, works from that link ${way}`, needs('prometheus'), async (t) => {
    const [page, port] = [await openBrowser(t), await closedPort()];
    const base = await start(t, page, port);
    await startPrometheus(t, port, [`--web.external-url=${base}`, '--web.route-prefix=/']);
    for (const link of [base, `${base}classic/graph`]) {
      await page.goto(link);
      await askPrometheus(page);
      isUnderHostname(page);
    }
  });

  test(`JupyterLab, set up for its prefix, works from that link ${way}`, needs('jupyter-lab'), async (t) => {
    const [page, port] = [await openBrowser(t), await closedPort()];
    const base = await start(t, page, port, 'web:keep-prefix=true');
    await startJupyter(t, port, [`--ServerApp.base_url=${P}/`]);
    await page.goto(base);
    await runCell(page);
    isUnderHostname(page);
  });

  test(`Vite works from its prefix's link ${way}`, needs(), async (t) => {
    const page = await openBrowser(t);
    await editInVite(t, page, (port) => start(t, page, port));
    isUnderHostname(page);
  });
}

const CHAT = `<!doctype html><h1>Socket.IO</h1><output></output>
<script src="/socket.io/socket.io.js"></script>
<script>
  const socket = io({ path: new URL('socket.io', location).pathname, transports: ['websocket'] });
  socket.emit('ask', 'hello', (answer) => (document.querySelector('output').textContent = answer));
</script>`;

test('Socket.IO talks over a WebSocket under the prefix', needs(), async (t) => {
  const page = await openBrowser(t);
  const server = http.createServer((_, reply) => reply.setHeader('Content-Type', 'text/html').end(CHAT));
  const io = new SocketIoServer(server);
  io.on('connection', (socket) =>
    socket.on('ask', (text, answer) => answer(`${text} over ${socket.conn.transport.name}`)),
  );
  t.after(() => io.engine.close());
  const base = underPrefix(await gatewayTo(t, await listen(t, server)));
  const { sockets, strays } = watch(page, base);

  await page.goto(base);
  await page.getByText('hello over websocket').waitFor();
  await screenshot(page, 'socket-io-prefix');
  deepEqual(sockets, [`${base}socket.io/?EIO=4&transport=websocket`]);
  deepEqual(strays(), []);
});

test('the links of the index lead to the service, or to a readable error', needs(), async (t) => {
  const page = await openBrowser(t);
  const app = http.createServer(({ url }, reply) =>
    reply.setHeader('Content-Type', 'text/html').end(`<h1>At ${url}</h1><a href="/next">Next</a>`),
  );
  const ports = ['http', 'metrics'].map((name, i) => ({ name, port: 80 + i, targetPort: 'app' }));
  const objects = [service('web', { ports }), pod('web-1', await listen(t, app)), service('idle')];
  const g = await rig(t, { objects });
  await g.untilStatus(`${P}/`, 200);
  const index = `http://localhost:${g.port}/`;

  for (const [name, base] of [
    [`${P}/`, underPrefix(g)],
    [`metrics.web.default.localhost:${g.port}`, `http://metrics.web.default.localhost:${g.port}/`],
  ]) {
    await page.goto(index);
    await page.getByRole('link', { name }).click();
    await page.getByRole('link', { name: 'Next' }).click();
    await page.getByText('At /next').waitFor();
    equal(page.url(), `${base}next`);
  }
  await page.goto(index);
  await screenshot(page, 'index');
  await page.getByRole('link', { name: `${NS}/services/idle:http/proxy/` }).click();
  await page.getByRole('heading', { name: '503 Service Unavailable' }).waitFor();
  await screenshot(page, 'error');
  match(await page.locator('main').textContent(), /no endpoints/);
});
