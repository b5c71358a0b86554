// Installs the package as users do. It needs the npm registry, so it is not part of `npm test`.
import { equal } from 'node:assert/strict';
import { delimiter, join } from 'node:path';
import { test } from 'node:test';
import { drive, FREE_PORTS, launch, ROOT, run } from '../support/cli.js';
import { forwarding } from '../support/forwarding.js';
import { needing } from '../support/programs.js';
import { P, tempFolder } from '../support/rig.js';
import { pod, ScriptedPods } from '../support/scripted-pods.js';
import { Backend } from '../support/wire.js';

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
