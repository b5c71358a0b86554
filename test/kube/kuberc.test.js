// Which credential plugin may run, and where it is found. The policy came with kubectl 1.35, so these follow its source.
import { deepEqual, equal, match, throws } from 'node:assert/strict';
import { existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { stringify } from 'yaml';
import { allowedProgram, readPluginPolicy } from '../../dist/kube/kuberc.js';
import { commandLine, findProgram, inKubeFolder, THIS_PLATFORM } from '../../dist/kube/platform.js';
import { launch, MAIN } from '../support/cli.js';
import { apiServer, EXEC_V1, kubeconfig } from '../support/kubeconfigs.js';
import { tempFolder } from '../support/rig.js';

const preference = (fields) =>
  stringify({ apiVersion: 'kubectl.config.k8s.io/v1beta1', kind: 'Preference', ...fields });
const DENY = preference({ credentialPluginPolicy: 'DenyAll' });
const allowing = (...entries) =>
  preference({ credentialPluginPolicy: 'Allowlist', credentialPluginAllowlist: entries });
const CREDENTIAL = JSON.stringify({ apiVersion: EXEC_V1, kind: 'ExecCredential', status: { token: 'a' } });

/** A home folder with the plugin `login` on PATH, a link to it, and another of that name elsewhere. */
function homeWithPlugins(t) {
  const home = tempFolder(t);
  const save = (name, content) => {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    writeFileSync(join(home, name), content, { mode: 0o700 });
    return join(home, name);
  };
  const script = `#!/bin/sh\n: > "$HOME/ran"\necho '${CREDENTIAL}'\n`;
  const [login, other] = [save('bin/login', script), save('other/login', script)];
  symlinkSync(login, join(home, 'bin/link'));
  const env = { HOME: home, PATH: join(home, 'bin') };
  const platformWith = (more) => ({ ...THIS_PLATFORM, variable: (name) => ({ ...env, ...more })[name] });
  return { home, save, login, other, env, platformWith };
}

test('an allowlist allows a command as it is spelt, or the file that it leads to', (t) => {
  const { save, login, other, platformWith } = homeWithPlugins(t);
  const platform = platformWith();
  const programFor = (command, kuberc) =>
    allowedProgram(command, readPluginPolicy(save('kuberc', kuberc), platform), platform);
  for (const command of ['login', login]) {
    for (const kuberc of [
      '',
      preference({ aliases: [] }),
      preference({ credentialPluginPolicy: 'AllowAll' }),
      allowing({ name: 'login' }),
      allowing({ command: 'missing' }, { command: login }),
      allowing({ name: 'login', command: 'login' }),
    ])
      equal(programFor(command, kuberc), login, kuberc);
    for (const entry of [other, 'link', 'log*'])
      throws(() => programFor(command, allowing({ command: entry })), /is not in the credentialPluginAllowlist of/);
    throws(() => programFor(command, `kind: Other\n---\n${DENY}---\n${preference()}`), /Policy: DenyAll$/);
  }
  throws(() => programFor(other, allowing({ command: 'login' })), /other\/login" is not in/);
});

test('a kuberc that is wrong lets no plugin run, and names its fault', (t) => {
  const { save, platformWith } = homeWithPlugins(t);
  for (const [kuberc, message] of [
    [preference({ credentialPluginPolicy: 'denyall' }), /Policy: expected AllowAll, DenyAll or Allowlist/],
    [preference({ credentialPluginsPolicy: 'DenyAll' }), /must be spelt credentialPluginPolicy/],
    [preference({ credentialPluginAllowlist: [{ name: 'a' }] }), /needs credentialPluginPolicy: Allowlist/],
    [preference({ credentialPluginPolicy: 'Allowlist' }), /has no entry/],
    [allowing(), /has no entry/],
    [allowing({}), /Allowlist.0: needs one command/],
    [allowing({ name: 'a', command: 'b' }), /needs one command/],
    [allowing('login'), /Allowlist.0: .*expected object/],
    [allowing({ name: '/a/../b' }), /write "\/a\/..\/b" as "\/b"/],
    ['credentialPluginPolicy: DenyAll', /needs kind: Preference/],
    [`${DENY}aliases: [`, /^kuberc ".*": line 4 is not valid YAML/],
  ]) {
    save('.kube/kuberc', kuberc);
    throws(() => readPluginPolicy(undefined, platformWith()), { message });
  }
});

test('--kuberc outranks KUBERC, which outranks ~/.kube/kuberc, and only that one may be missing', (t) => {
  const { save, platformWith } = homeWithPlugins(t);
  const fileFor = (flag, env) => readPluginPolicy(flag, platformWith(env))?.file;
  equal(fileFor(), undefined);
  const [usual, KUBERC, flag] = ['.kube/kuberc', 'a', 'b'].map((name) => save(name, DENY));
  deepEqual([fileFor(), fileFor(undefined, { KUBERC }), fileFor(flag, { KUBERC })], [usual, KUBERC, flag]);
  for (const env of [{ KUBERC: 'off' }, { KUBECTL_KUBERC: 'false' }]) equal(fileFor(undefined, env), undefined);
  throws(() => fileFor(flag, { KUBERC: 'off' }), /both --kuberc and KUBERC=off/);
  throws(() => fileFor(`${flag}x`), /--kuberc ".*": ENOENT/);
  throws(() => fileFor(undefined, { KUBERC: `${flag}x` }), /ENOENT/);
});

test('proxy, port-forward and serve run no plugin that is forbidden', async (t) => {
  const { home, save, env } = homeWithPlugins(t);
  const { cluster } = await apiServer(t);
  save('.kube/config', stringify(kubeconfig(cluster, { exec: { apiVersion: EXEC_V1, command: 'login' } })));
  save('.kube/kuberc', DENY);
  const unset = { KUBECONFIG: undefined, KUBERC: undefined, KUBECTL_KUBERC: undefined };
  const start = (...args) => launch(t, [process.execPath, MAIN, ...args], { env: { ...unset, ...env } });
  const version = async (...flags) => {
    const [, address] = await start('proxy', '-p', '0', ...flags).untilOutput(/serve on (\S+)\n/);
    return (await fetch(`http://${address}/version`)).text();
  };
  match(await version(), /credential plugin .*kuberc has credentialPluginPolicy: DenyAll/);
  await start('port-forward', 'pod/web', ':80').untilOutput(/DenyAll/);
  await start('serve', '--cluster', '--listen=127.0.0.1:0', '--admin-listen=127.0.0.1:0').untilOutput(/DenyAll/);
  equal(existsSync(join(home, 'ran')), false);
  match(await version('--kuberc', save('allow', allowing({ command: 'login' }))), /gitVersion/);
  equal(existsSync(join(home, 'ran')), true);
});

/** A name that ends in a backslash is a folder, and one that begins with "!" is read-only. */
function windows(env, ...names) {
  const stat = (path) => {
    const name = names.find((one) => one.replace(/^!|\\$/g, '').toLowerCase() === path.toLowerCase());
    return name && { mode: name.startsWith('!') ? 0o444 : 0o666, isDirectory: () => name.endsWith('\\') };
  };
  return { isWindows: true, variable: (name) => env[name], stat };
}

test('on Windows, a plugin is found by PATH and PATHEXT, and never in the working folder', () => {
  const PATH = '.;;C:\\a;"C:\\b;c"';
  const find = (command, env, ...files) => findProgram(command, windows({ PATH, ...env }, ...files));
  equal(find('az', {}, 'C:\\a\\az', 'C:\\a\\az.exe\\', 'C:\\a\\az.cmd', 'C:\\b;c\\az.exe'), 'C:\\a\\az.cmd');
  equal(find('az', {}, 'az.exe', 'C:\\b;c\\az.cmd', 'C:\\b;c\\az.exe'), 'C:\\b;c\\az.exe');
  equal(find('az', { PATHEXT: 'CMD;;.EXE' }, 'C:\\a\\az.exe', 'C:\\a\\az.cmd'), 'C:\\a\\az.cmd');
  equal(find('az', { PATHEXT: '.EXE' }, 'C:\\a\\az.cmd'), undefined);
  equal(find('az.cmd', {}, 'C:\\a\\az.cmd', 'C:\\a\\az.cmd.exe'), 'C:\\a\\az.cmd');
  equal(find('az.v2', {}, 'C:\\a\\az.v2.exe'), 'C:\\a\\az.v2.exe');
  equal(find('D:\\x.y\\az', {}, 'D:\\x.y\\az', 'D:\\x.y\\az.bat', 'C:\\a\\az.exe'), 'D:\\x.y\\az.bat');
  throws(() => find('az', { PATH: 'C:\\a' }, 'az.exe'), /only found from the working folder, as "az.exe"/);
  const platform = windows({ PATH }, 'C:\\a\\az.cmd');
  equal(allowedProgram('az.cmd', { file: 'kuberc', allowed: ['az'] }, platform), 'C:\\a\\az.cmd');
});

test('on Windows, a batch file is run by cmd.exe, and no argument can add a command', () => {
  const platform = windows({ SystemRoot: 'D:\\Win' });
  deepEqual(commandLine('C:\\Cloud SDK\\gcloud.CMD', ['config', '--format=json', 'a&b', '', 'C:\\x\\'], platform), {
    file: 'D:\\Win\\System32\\cmd.exe',
    args: ['/d', '/s', '/c', '""C:\\Cloud SDK\\gcloud.CMD" config "--format=json" "a&b" "" "C:\\x\\\\""'],
    windowsVerbatimArguments: true,
  });
  for (const word of ['a"b', '%PATH%', '!a!', 'a\nb']) {
    throws(() => commandLine('C:\\a.bat', [word], platform), /it is a batch file/);
    deepEqual(commandLine('C:\\a.exe', [word], platform), { file: 'C:\\a.exe', args: [word] });
  }
});

test('on Windows, the home folder is the first with a kubeconfig, or else the first that can be written', () => {
  const env = { HOME: 'C:\\home', HOMEDRIVE: 'H:', HOMEPATH: '\\me', USERPROFILE: 'C:\\me' };
  const homeOf = (...files) => inKubeFolder('config', windows(env, ...files)).replace('\\.kube\\config', '');
  const configs = ['C:\\home', 'H:\\me', 'C:\\me'].map((home) => `${home}\\.kube\\config`);
  equal(homeOf(...configs), 'C:\\home');
  equal(homeOf('C:\\home\\', ...configs.slice(1)), 'H:\\me');
  equal(homeOf('C:\\home\\', configs[2]), 'C:\\me');
  equal(homeOf('!C:\\home\\', 'H:\\me\\', 'C:\\me\\'), 'C:\\me');
  equal(homeOf('!H:\\me\\'), 'H:\\me');
  equal(homeOf(), 'C:\\home');
});
