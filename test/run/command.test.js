// `slashgate run` as a process: its command's arguments, terminal, signals and hosts file, and what is left afterwards.
import { deepEqual, doesNotMatch, equal, match, ok } from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import net from 'node:net';
import { describe, test } from 'node:test';
import { launch, MAIN, ROOT } from '../support/cli.js';
import { needing } from '../support/programs.js';
import { envOf, NO_NAMESPACES, orders, secret, served, statefulSet } from '../support/running.js';
import { ScriptedPods } from '../support/scripted-pods.js';
import { closedPort, listen, until } from '../support/wire.js';

async function start(t, objects, args, options) {
  const { env } = await ScriptedPods.start(t, objects.flat());
  return launch(t, [process.execPath, MAIN, 'run', ...args], { ...options, env: { ...env, ...options?.env } });
}

const table = () => spawnSync('ps', ['-A', '-o', 'pid=,pgid=,stat=,args='], { encoding: 'utf8' }).stdout;
const inGroup = (group) =>
  table()
    .split('\n')
    .filter((row) => RegExp(`^ *\\d+ +${group} +[^Z ]`).test(row));

describe('the command', { concurrency: true }, () => {
  test('it gets its words, input and variables whole, and only it writes to standard output', async (t) => {
    const objects = [secret('db', { 'a.b-c': 'hunter2\n' }), orders({ envFrom: [{ secretRef: { name: 'db' } }] })];
    const script =
      'console.log(JSON.stringify([process.argv.slice(1), fs.readFileSync(0, "utf8"), process.env["a.b-c"], process.cwd()])); process.exit(7)';
    const words = ['--disable-hosts-file=true', '--', '-n', '$HOME', ''];
    const child = await start(t, objects, ['deploy/orders', '--', process.execPath, '-e', script, '--', ...words], {
      input: 'typed',
    });
    equal(await child.ended, 7);
    deepEqual(JSON.parse(child.out), [words, 'typed', 'hunter2\n', ROOT.replace(/\/$/, '')]);
    doesNotMatch(child.err, /hunter2/);
  });

  test('a missing program is 127, and a missing "--" says how to write it', async (t) => {
    const [missing, bare] = [await start(t, [], ['--', 'no-such-program']), await start(t, [], ['npm', 'start'])];
    deepEqual([await missing.ended, await bare.ended], [127, 1]);
    match(missing.err, /no-such-program/);
    match(bare.err, /the command goes after "--"/);
  });

  test(
    'a signal reaches it once, from the terminal or not, and what ignored SIGTERM is ended',
    needing('ps'),
    async (t) => {
      const script =
        'for s in INT USR1 USR2; do trap "echo $s" $s; done; (trap "" INT; exec sleep 600) & echo ready; while :; do wait; done';
      const child = await start(t, [], ['--', 'sh', '-c', script], { detached: true });
      t.after(() => inGroup(child.pid).length > 0 && process.kill(-child.pid, 'SIGKILL'));
      await child.untilOutput(/^ready/m);
      process.kill(-child.pid, 'SIGINT');
      await child.untilOutput(/^INT/m);
      child.kill('SIGUSR2');
      await child.untilOutput(/^USR2/m);
      child.kill('SIGINT');
      await child.untilOutput(/^USR2\nINT/m);
      child.kill('SIGTERM');
      equal(await child.ended, 143);
      deepEqual([child.out, inGroup(child.pid)], ['ready\nINT\nUSR2\nINT\n', []]);
    },
  );

  test('when slashgate is killed, so is all that the command started', needing('ps'), async (t) => {
    const objects = [secret('db', { KEY: 'hunter2-in-argv' }), orders({ envFrom: [{ secretRef: { name: 'db' } }] })];
    const child = await start(
      t,
      objects,
      ['deploy/orders', '--', 'sh', '-c', 'sh -c "sleep 600; :" & echo ready; wait'],
      { detached: true },
    );
    t.after(() => inGroup(child.pid).length > 0 && process.kill(-child.pid, 'SIGKILL'));
    await child.untilOutput(/^ready/m);
    doesNotMatch(table(), /hunter2-in-argv/);
    ok(inGroup(child.pid).length >= 3);
    child.kill('SIGKILL');
    await until('its processes to end', () => inGroup(child.pid).length === 0);
  });

  test('what it leaves behind is ended, and what has detached is named', needing('ps'), async (t) => {
    const script = `for (const detached of [false, true]) {
      const child = child_process.spawn('sleep', ['600'], { detached, stdio: 'ignore' });
      child.unref();
      if (detached) console.log(child.pid);
    }`;
    const child = await start(t, [], ['--', process.execPath, '-e', script], { detached: true });
    equal(await child.ended, 0);
    const daemon = Number(child.out);
    ok(daemon > 1);
    process.kill(daemon);
    deepEqual(inGroup(child.pid), []);
    match(child.err, RegExp(`have detached and still run.*: sleep \\(${daemon}\\)\n$`));
  });

  test('it has the terminal', needing('script'), async (t) => {
    const { env } = await ScriptedPods.start(t, []);
    const command = `exec '${process.execPath}' '${MAIN}' run -- sh -c 'trap "exit 9" INT; echo ready; read x </dev/tty; echo "got $x"; read x'`;
    const terminal = spawn('script', ['-qec', command, '/dev/null'], {
      env: { ...process.env, ...env, SHELL: '/bin/sh' },
    });
    t.after(() => terminal.kill('SIGKILL'));
    let out = '';
    terminal.stdout.on('data', (data) => (out += data));
    for (const [seen, typed] of [
      ['ready', 'line\n'],
      ['got line', '\x03'],
    ]) {
      await until(seen, () => out.includes(seen));
      terminal.stdin.write(typed);
    }
    equal((await once(terminal, 'close'))[0], 9);
  });

  test("names lead to services on their own ports, and the machine's file is as it was", {
    skip: NO_NAMESPACES,
  }, async (t) => {
    const [port, own, taken] = [await closedPort(), await closedPort(), await listen(t, net.createServer(), '0.0.0.0')];
    const before = readFileSync('/etc/hosts', 'utf8');
    const objects = [
      served('redis', [port]),
      served('localhost', [port]),
      served('far', [port], { namespace: 'data' }),
      statefulSet('db', port),
      served('peer', [own]),
      served('busy', [taken]),
      orders({ ports: [{ containerPort: own }], env: envOf({ A: `rediss://redis:${port}`, B: `peer:${own}` }) }),
    ];
    const names = ['redis', 'redis.default', 'redis.default.svc.cluster.local', 'db-1.db', 'far.data'];
    const script = `for (const host of ${JSON.stringify(names)}) {
        const socket = (await import('node:net')).connect(${port}, host);
        socket.write('\\n');
        for await (const line of socket) { console.log(String(line).trim()); break; }
      }
      console.log(process.env.A, process.env.B, (await import('node:fs')).readFileSync('/etc/hosts', 'utf8'))`;
    const child = await start(t, objects, [
      'deploy/orders',
      '--namespaces',
      'data',
      '--',
      process.execPath,
      '--input-type=module',
      '-e',
      script,
    ]);
    equal(await child.ended, 0, child.err);
    const lines = child.out.split('\n');
    deepEqual(
      lines.slice(0, 5),
      ['redis-1', 'redis-1', 'redis-1', 'db-1', 'far-1.data'].map((pod) => `${pod} ${port}`),
    );
    match(lines[5], RegExp(`^rediss://redis:${port} 127.0.0.1:`));
    doesNotMatch(child.out, /peer|busy|localhost\.default/);
    match(child.out, /^127\.0\.0\.1 .*localhost/m);
    match(
      child.err,
      RegExp(
        `port ${own} is left to the command.*: peer.default\n.*another program has port ${taken}.*: busy.default\n`,
      ),
    );
    equal(readFileSync('/etc/hosts', 'utf8'), before);
  });

  test('without unshare it says so in one line, and goes on', async (t) => {
    const objects = [served('redis', [6379]), orders({ env: envOf({ A: 'redis:6379' }) })];
    const child = await start(t, objects, ['deploy/orders', '--', process.execPath, '-p', 'process.env.A'], {
      env: { PATH: '/none' },
    });
    equal(await child.ended, 0);
    match(child.out, /^127\.0\.0\.1:\d+\n$/);
    match(child.err, /^slashgate: .*there is no private hosts file: .*\n$/m);
  });
});
