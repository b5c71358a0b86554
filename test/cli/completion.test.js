// Completion, by pressing Tab in each real shell.
import { deepEqual, equal, ok } from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { delimiter, join } from 'node:path';
import { test } from 'node:test';
import { MAIN, slashgate } from '../support/cli.js';
import { needing } from '../support/programs.js';
import { list, pod, rig, service, tempFile, tempFolder } from '../support/rig.js';
import { listen, until } from '../support/wire.js';

const HOSTILE = ['h$(touch ran)', 'h`touch ran`', 'h;touch ran', 'h\ntouch ran', 'h\x1b[31m', 'h *', '-h', 'h\tx'];
const LISTS = {
  '/api/v1/namespaces': ['default', 'shop', ...HOSTILE],
  '/api/v1/namespaces/team/services': ['wiki'],
  '/api/v1/namespaces/shop/services': ['web', 'honest', ...HOSTILE],
  '/apis/apps/v1/namespaces/shop/deployments': ['orders'],
};

/** An API server with these lists, and a kubeconfig whose context has the namespace `team`. */
async function cluster(t) {
  const asked = [];
  const server = createServer(({ url }, reply) => {
    asked.push(url);
    reply.statusCode = LISTS[url] ? 200 : 403;
    reply.end(JSON.stringify({ items: LISTS[url]?.map((name) => ({ metadata: { name } })) }));
  });
  const config = {
    'current-context': 'c',
    clusters: [{ name: 'c', cluster: { server: `http://127.0.0.1:${await listen(t, server)}` } }],
    contexts: [{ name: 'c', context: { cluster: 'c', namespace: 'team' } }],
  };
  return { asked, env: { KUBECONFIG: tempFile(t, 'kube config', JSON.stringify(config)) } };
}

async function offered(t, line, env) {
  const { code, out, err } = await slashgate(t, ['__complete'], { input: `slashgate ${line}\n`, env });
  deepEqual([code, err], [0, ''], line);
  const [kind, ...words] = out.trimEnd().split('\n');
  return kind === 'files' ? kind : words.map((word) => word.split('\t')[0]).join(' ');
}

test('commands, flags, choices and settings come from their declarations, and ask no cluster', async (t) => {
  const { asked, env } = await cluster(t);
  const file = tempFile(t, 'm.json', list([service('filed'), pod('web-0', 1)]));
  for (const [line, expected] of [
    ['', 'proxy serve port-forward run demo check explain get describe completion help'],
    ['check --max-', '--max-manifest-size --max-yaml-alias-values'],
    ['proxy --via ', 'auto port-forward apiserver'],
    ['serve --workers ', 'auto'],
    ['serve --tls-cert-file ', 'files'],
    ['serve --cluster=false -f - -n ', ''],
    ['serve --set web:rewrite=', 'web:rewrite=all web:rewrite=headers web:rewrite=none'],
    [`serve --service web=3000 -f '${file}' --set `, 'web: filed: default/'],
  ])
    equal(await offered(t, line, env), expected, line);
  deepEqual(asked, []);
});

test("a cluster's names are offered only if they are plain, and a refusal offers none", async (t) => {
  const { env } = await cluster(t);
  for (const [line, expected] of [
    ['port-forward svc/', 'svc/wiki'],
    ['-n shop port-forward svc/web 80 deploy/', 'deploy/orders'],
    ['proxy --set shop/', 'shop/web: shop/honest:'],
    ['serve --cluster --namespaces shop,', 'shop,default shop,shop'],
    ['port-forward -n forbidden svc/', ''],
  ])
    equal(await offered(t, line, env), expected, line);
  equal(await offered(t, `proxy --kubeconfig "${env.KUBECONFIG}" -n `, { KUBECONFIG: 'none' }), 'default shop');
});

test('get and describe complete from the running gateway', async (t) => {
  const g = await rig(t, { objects: [service(), pod('web-0', 1)], services: { 'shop/api': 1 } });
  const env = { SLASHGATE_SERVER: g.adminUrl };
  equal(await offered(t, 'describe pod ', env), 'web-0');
  equal(await offered(t, 'get -n s', env), 'shop');
  equal(await offered(t, `get -s ${g.adminUrl} -n shop svc/`, { SLASHGATE_SERVER: '127.0.0.1:1' }), 'svc/api');
});

const SHELLS = {
  bash: ['bash --norc --noprofile', 'source <(slashgate completion bash)'],
  zsh: ['zsh -f', 'autoload compinit; compinit -u -D; source <(slashgate completion zsh)'],
  // A suggestion in grey would start a completion of its own for each key.
  fish: ['fish --no-config', 'set fish_autosuggestion_enabled 0; slashgate completion fish | source'],
};

for (const [name, [shell, setUp]] of Object.entries(SHELLS)) {
  test(`Tab completes in ${name}, and a cluster's text is never run`, needing(name, 'script'), async (t) => {
    const { env } = await cluster(t);
    const home = tempFolder(t);
    mkdirSync(join(home, 'bin'));
    writeFileSync(join(home, 'manifest.yaml'), '');
    // On Enter it notes the words that the shell gives it, and runs nothing.
    const standIn = `#!/bin/sh
      case $1 in completion|__complete) exec "${process.execPath}" "${MAIN}" "$@";; esac
      echo "$*" >> typed`;
    writeFileSync(join(home, 'bin/slashgate'), standIn, { mode: 0o755 });
    const PATH = join(home, 'bin') + delimiter + process.env.PATH;
    // script gives the shell a terminal.
    const terminal = spawn('script', ['-qc', shell, '/dev/null'], {
      cwd: home,
      env: { ...env, PATH, HOME: home, SHELL: '/bin/sh', TERM: 'xterm', LANG: 'C.UTF-8' },
    });
    t.after(() => terminal.kill('SIGKILL'));
    let screen = '';
    terminal.stdout.on('data', (data) => (screen += data));

    const lines = [];
    const file = join(home, 'typed');
    const noted = () => (existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : []);
    for (const [keys, expected] of [
      [`${setUp}; slashgate ready`, 'ready'],
      ['slashgate ser\t--log-l\tw\t', 'serve --log-level warn'],
      ['slashgate check -f mani\t--filename=mani\t', 'check -f manifest.yaml --filename=manifest.yaml'],
      ['slashgate port-forward --namespace=s\tsv\th\t80', 'port-forward --namespace=shop svc/honest 80'],
      ['slashgate proxy --set sh\tw\trew\tn\t', 'proxy --set shop/web:rewrite=none'],
    ]) {
      terminal.stdin.write(`${keys}\n`);
      lines.push(expected);
      await until(`${name} to run ${expected}`, () => noted().length === lines.length, 120_000);
      deepEqual(noted(), lines, screen);
    }
    // The shell writes its history as it ends, which must come before its home is removed.
    terminal.stdin.write('exit\n');
    await once(terminal, 'close');
    ok(!existsSync(join(home, 'ran')));
  });
}
