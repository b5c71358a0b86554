// Installs the package as users do. It needs the npm registry, so it is not part of `npm test`.
import { deepEqual, equal, rejects } from 'node:assert/strict';
import { once } from 'node:events';
import { copyFileSync, readFileSync } from 'node:fs';
import http from 'node:http';
import { delimiter, join } from 'node:path';
import { test } from 'node:test';
import { WebSocket, WebSocketServer } from 'ws';
import { drive, FREE_PORTS, launch, ROOT, run } from '../../support/cli.js';
import { forwarding } from '../../support/forwarding.js';
import { needing } from '../../support/programs.js';
import { P, tempFolder } from '../../support/rig.js';
import { pod, ScriptedPods } from '../../support/scripted-pods.js';
import { Backend, listen } from '../../support/wire.js';

async function must(t, command, cwd) {
  const { code, out, err } = await run(t, command, { cwd });
  equal(code, 0, out + err);
  return out.trim();
}

const SOURCES = {
  'npm pack': async (t, folder) =>
    join(folder, (await must(t, ['npm', 'pack', '--silent', '--pack-destination', folder], ROOT)).split('\n').at(-1)),
  'a git URL': () => `git+file://${ROOT.slice(0, -1)}`,
};

for (const [from, source] of Object.entries(SOURCES)) {
  test(`installed in an empty folder from ${from}, it proxies a request`, async (t) => {
    const [cwd, backend] = [tempFolder(t), await Backend.start(t)];
    await must(t, ['npm', 'install', '--prefix', cwd, await source(t, tempFolder(t))], cwd);
    const child = launch(
      t,
      [join(cwd, 'node_modules/.bin/slashgate'), 'serve', ...FREE_PORTS, '--service', `web=${backend.url}`],
      { cwd },
    );
    const g = await drive(t, child, { backend });
    equal((await g.send(`${P}//test`)).seen.line, 'GET /test HTTP/1.1');
    equal((await fetch(`${g.adminUrl}/metrics`)).status, 200);
    equal(
      await must(
        t,
        [process.execPath, '-e', 'import("slashgate/url").then((url) => console.log(url.normalizeTarget("a")))'],
        cwd,
      ),
      '/a',
    );

    await t.test('kubectl finds it as a plugin', needing('kubectl'), async (t) => {
      const cluster = await ScriptedPods.start(t, [pod('web')]);
      const env = { PATH: join(cwd, 'node_modules/.bin') + delimiter + process.env.PATH, ...cluster.env };
      const plugin = await forwarding(t, ['web', ':80'], { program: ['kubectl', 'slashgate'], env });
      equal(await plugin.ask(), 'web 80 who');
    });
  });
}

test('a strict TypeScript program puts a service behind its own login, with a WebSocket', async (t) => {
  const cwd = tempFolder(t);
  const { devDependencies } = JSON.parse(readFileSync(`${ROOT}package.json`));
  const own = ['typescript', 'express', '@types/express', '@types/node'].map(
    (name) => `${name}@${devDependencies[name]}`,
  );
  await must(t, ['npm', 'install', '--prefix', cwd, await SOURCES['npm pack'](t, tempFolder(t)), ...own], cwd);
  copyFileSync(`${ROOT}test/fixtures/own-login.ts`, join(cwd, 'app.mts'));
  const strict = ['--strict', '--exactOptionalPropertyTypes', '--module', 'nodenext', '--target', 'es2022'];
  await must(t, [join(cwd, 'node_modules/.bin/tsc'), ...strict, 'app.mts'], cwd);

  const server = http.createServer((request, reply) => reply.end(request.url));
  new WebSocketServer({ server }).on('connection', (socket, request) => socket.send(request.url));
  const app = launch(t, [process.execPath, 'app.mjs', await listen(t, server)], { cwd });
  for (const host of ['Express', 'Fastify']) {
    const [, origin] = await app.untilOutput(new RegExp(`${host}: (\\S+)\n`));
    const url = `${origin}/tools${P}//test`;
    const greeting = async (headers) => {
      const socket = new WebSocket(url.replace('http', 'ws'), { headers });
      t.after(() => socket.terminate());
      return `${(await once(socket, 'message'))[0]}`;
    };
    equal((await fetch(url)).status, 401);
    await rejects(greeting({}), /401/);
    const headers = { cookie: (await fetch(`${origin}/login`, { method: 'POST' })).headers.get('set-cookie') };
    deepEqual([await (await fetch(url, { headers })).text(), await greeting(headers)], ['/test', '/test']);
  }
});
