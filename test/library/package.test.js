import { equal, match, ok } from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { startGateway } from 'slashgate';
import ts from 'typescript';
import { OPTION_ENTRIES } from '../../dist/config/options.js';
import { SETTING_NAMES } from '../../dist/model/settings.js';
import { ROOT, run } from '../support/cli.js';
import { pod, rig, service, tempFolder } from '../support/rig.js';
import { Backend, closedPort } from '../support/wire.js';

test('a program that starts and closes a gateway ends by itself', async (t) => {
  const backend = await Backend.start(t);
  const program = `import { startGateway } from 'slashgate';
    const gateway = await startGateway({ service: 'web=${backend.url}', set: 'web:health-path=/', listen: '0', adminListen: '0', logger: false });
    console.log(await (await fetch(gateway.services()[0].ports[0].url)).text());
    await Promise.all([gateway.close(), gateway.close()]);`;
  const { code, out, err } = await run(t, [process.execPath, '--input-type=module', '-e', program]);
  equal(`${code} ${out}${err}`, '0 ok\n');
});

test('a start that fails names the cause, and leaves nothing listening', async (t) => {
  const taken = await Backend.start(t);
  const refusal = (options) =>
    startGateway({ logger: false, listen: '0', ...options }).catch((error) => `${error.name}: ${error.message}`);
  const port = await closedPort();
  match(await refusal({ listen: `${port}`, adminListen: taken.address }), /^ConfigError: cannot listen/);
  match(await refusal({ backends: [] }), /^ConfigError: unknown option "backends"/);
  equal((await Backend.start(t, { port })).port, port);
});

test('the types hold for a user, and a plain string is no Target', async (t) => {
  const file = join(tempFolder(t), 'use.mts');
  const { exports } = JSON.parse(readFileSync(`${ROOT}package.json`, 'utf8'));
  const from = (entry) => JSON.stringify(join(ROOT, exports[entry].default));
  writeFileSync(
    file,
    `import { type Gateway, startGateway } from ${from('.')};
    import { normalizeTarget, type Target } from ${from('./url')};
    export const gateway: Gateway = await startGateway({ service: ['web=http://localhost:1'], maxConnections: 5, logger: console });
    export const made: Target = normalizeTarget('x');
    // @ts-expect-error
    export const forged: Target = '/x';
    // @ts-expect-error
    await startGateway({ allowExec: 'please' });`,
  );
  const flags = [
    '--noEmit',
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    '--target',
    'es2022',
    '--types',
    'node',
  ];
  const { code, out } = await run(t, [process.execPath, 'node_modules/typescript/bin/tsc', ...flags, file]);
  equal(code, 0, out);
});

test("a user's editor shows each option's and setting's description", (t) => {
  const file = join(tempFolder(t), 'use.mts');
  const [index, fastify] = ['index.js', 'library/fastify.js'].map((path) => JSON.stringify(join(ROOT, 'dist', path)));
  const keys = (names) => names.map((name) => `/*key*/'${name}': undefined`).join(', ');
  const common = OPTION_ENTRIES.flatMap(([name, { ofListener }]) => (ofListener ? [] : name));
  const source = `import { createGateway, startGateway } from ${index};
    import type { SlashgatePluginOptions } from ${fastify};
    startGateway({ ${keys(OPTION_ENTRIES.map(([name]) => name))} });
    createGateway({ ${keys(common)} });
    createGateway({ set: { web: { ${keys(SETTING_NAMES)} } } });
    const plugin: SlashgatePluginOptions = { /*key*/'connectTimeout': 5 };`;
  writeFileSync(file, source);
  const editor = ts.createLanguageService({
    ...ts.sys,
    useCaseSensitiveFileNames: () => true,
    getCompilationSettings: () => ({ module: ts.ModuleKind.NodeNext, strict: true, types: [] }),
    getDefaultLibFileName: ts.getDefaultLibFilePath,
    getScriptFileNames: () => [file],
    getScriptVersion: () => '1',
    getScriptSnapshot: (path) => ts.ScriptSnapshot.fromString(readFileSync(path, 'utf8')),
  });
  const shown = [...source.matchAll(/(?<=\/\*key\*\/')[^']+/g)].map(({ 0: name, index: at }) => {
    return `${name}: ${ts.displayPartsToString(editor.getQuickInfoAtPosition(file, at)?.documentation)}`;
  });
  for (const line of shown) match(line, /: \S.*\.$/);
  equal(shown.at(-1), 'connectTimeout: Time to connect to an endpoint, TLS included. Default `5s`.');
  ok(shown.includes('tlsPrivateKeyFile: The key of `tlsCertFile`.'));
  ok(shown.includes('rate-limit: Requests from each caller, such as `10/s`, `600/m` or `1000/h`.'));
});

test('`ready` resolves on a close that comes during the first probes, before the shutdown ends', async (t) => {
  const backend = await Backend.start(t, { answer: () => {} });
  const g = await rig(t, {
    objects: [service(), pod('web-0', backend.port, { readinessProbe: { httpGet: {}, timeoutSeconds: 60 } })],
    shutdownDelay: '1s',
  });
  const closing = g.gateway.close();
  await g.gateway.ready;
  equal((await g.send('/readyz')).status, 503);
  await closing;
});
