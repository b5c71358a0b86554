// Files that say who may get in: what is read from them, and what a bad edit leaves.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { rmSync } from 'node:fs';
import { test } from 'node:test';
import { parseTokenFile } from '../../dist/access/token-file.js';
import { drive, FREE_PORTS, launch, MAIN, slashgateHere } from '../support/cli.js';
import { P, replaceFile, rig, tempFile } from '../support/rig.js';
import { oidcTeam, TOKENS, tokenTeam } from '../support/team.js';
import { UPGRADE, until } from '../support/wire.js';

const RANDOM = '9f86d081884c7d659a2feaa0c55ad015';
const as = (token, ...more) => ({ headers: [`Slashgate-Token: ${token}`, ...more] });

function read(text, bareTokens = false) {
  const { entries, problems, warnings } = parseTokenFile('f', Buffer.from(text), bareTokens);
  return { tokens: entries.map(({ token }) => token), problems, warnings };
}

test('a heading in the usual words is skipped, wherever it stands', () => {
  for (const heading of [
    'token,user,uid,groups',
    'Password,Login,Number',
    'token,user,uid,"group1,group2"',
    '<token>,<user>,<uid>,"<group1>,<group2>"',
    'Password,User,ID,Groups: optional',
    'API key,Email,UID',
    'Token,Full name,Staff no',
  ]) {
    const { tokens, problems, warnings } = read(`${heading}\na,ann,1\n${heading}\nb,bob,2`);
    deepEqual([tokens, problems, warnings.length], [['a', 'b'], [], 2], heading);
  }
});

test('a first row that could be a heading in any other words is a problem, and no token', () => {
  for (const row of [
    'Kennwort,Benutzer,Nummer',
    'jeton,utilisateur,identifiant,groupes',
    'トークン,ユーザー,番号',
    'oauth2_token,user,k8s_uid',
    'k8sServiceAccountToken,userName,userId',
    'kubernetes_service_account_bearer_token,subject,Auth0 ID',
    'Column1,Column2,Column3',
    '0,1,2',
    'A,B,C',
    'Jeton,Nom,ID,"Groupes (a, b)"',
    'Jeton,Nom,Column1',
    'Kennwort,Name,Name',
    'password,login,team',
    'user,token,uid',
    'token,user,groups,uid',
    'Passwort,Benutzer,',
    'secret,david,d-uid',
  ]) {
    for (const text of [row, `# ours\n\n${row}\na,ann,1`, `token,user,uid\n${row}`]) {
      const { tokens, problems } = read(text);
      ok(!tokens.includes(row.split(',')[0]), text);
      match(problems.join(), /^f:\d: could be a heading.*put a # before it.*a number as uid/, text);
    }
  }
  for (const row of ['Kennwort,Benutzer,Nummer', 'client_secret,owner,id'])
    match(read(`a,ann,1\n${row}`).problems.join(), /^f:2: could be a heading/);
  for (const text of [`Kennwort\n${RANDOM}`, 'password', `${RANDOM}\nTokens`])
    match(read(text, true).problems.join(), /could be a heading/, text);
});

test('a row that shows itself to be a user is one', () => {
  for (const text of [
    'a,ann,1',
    'a,ann,u-17',
    'token1,user1,uid1',
    'admin-token,admin,admin',
    'a,ann,,system:masters',
    '31ada4fd-adec-460c-809a-9e56ceb75269,user,uid',
    'a,ann,1\nci-token,ci,ci-uid',
  ])
    deepEqual(read(text).problems, [], text);
  for (const text of ['admin-secret', `${RANDOM}\nsecond`]) deepEqual(read(text, true).problems, [], text);
  for (let i = 0; i < 1000; i++) {
    const bytes = createHash('sha256').update(`${i}`).digest();
    for (const token of [bytes.toString('hex', 0, 16), bytes.toString('base64')])
      deepEqual(read(`${token},user,uid`).tokens, [token]);
  }
});

test('serve and check stop at such a row, and warn of what a file is unlikely to mean', async (t) => {
  const tokenAuthFile = tempFile(t, 'tokens', `Kennwort,Benutzer,Nummer\n${TOKENS}`);
  await rejects(rig(t, { tokenAuthFile }), /tokens:1: could be a heading(?!.*Kennwort)/);
  equal((await slashgateHere(t, ['check', '--token-auth-file', tokenAuthFile])).code, 1);
  const odd = Buffer.from("secret,david,1\n'quoted','u',2\nlong-enough,José,3", 'latin1');
  const { out, err } = await slashgateHere(t, ['check', '--token-auth-file', tempFile(t, 'tokens', odd)]);
  equal(out, 'ok: 3 tokens\n');
  match(err, /:1: the token is a common word.*\n.*:2: the single quotes/);
});

for (const workers of [1, 2]) {
  test(`a removed token ends although the edit broke another line: --workers ${workers}`, async (t) => {
    const tokenAuthFile = tempFile(t, 'tokens.csv', TOKENS);
    const g = await rig(t, { tokenAuthFile, workers });
    const { client } = await g.send(`${P}/`, as('alice-secret', ...UPGRADE));
    replaceFile(tokenAuthFile, '"cy-secret,cy,3\nbob-secret,bob,2\n');
    await g.untilEvent('ReloadFailed', /cannot be read has ended: .*tokens.csv:1: has a misplaced quote/);
    await client.untilClosed();
    const statuses = () =>
      Promise.all(['alice', 'bob'].map(async (name) => (await g.send(`${P}/`, as(`${name}-secret`))).status));
    deepEqual(await statuses(), [401, 200]);
    rmSync(tokenAuthFile);
    await rejects(g.gateway.reload(), { name: 'ConfigError', message: /no such file/ });
    deepEqual(await statuses(), [401, 401]);
    replaceFile(tokenAuthFile, TOKENS);
    await g.gateway.reload();
    deepEqual(await statuses(), [200, 200]);
  });
}

test('a token in use goes on working when an edit makes its row the first, and the next start is warned of', async (t) => {
  const tokenAuthFile = tempFile(t, 'tokens.csv', 'a,ann,1\nci-token,ci,ci-uid\n');
  const g = await rig(t, { tokenAuthFile });
  replaceFile(tokenAuthFile, 'ci-token,ci,ci-uid\n');
  await rejects(g.gateway.reload(), /tokens.csv:1: could be a heading/);
  deepEqual([(await g.send(`${P}/`, as('a'))).status, (await g.send(`${P}/`, as('ci-token'))).status], [401, 200]);
});

test('a file that came through a pipe is not taken for emptied at a reload', async (t) => {
  const script = `exec "$@" --token-auth-file <(echo a,ann,1) --session-key-file <(echo ${RANDOM})`;
  const serve = [process.execPath, MAIN, 'serve', ...FREE_PORTS, '--service=web=http://127.0.0.1:1'];
  const g = await drive(t, launch(t, ['bash', '-c', script, 'bash', ...serve]));
  g.child.kill('SIGHUP');
  await until('the manifests and both files to be reloaded', async () => (await g.events('Reloaded')).length === 3);
  equal((await g.send('/', as('a'))).status, 200);
});

test('a broken file adds no token', async (t) => {
  const tokenAuthFile = tempFile(t, 'tokens.csv', TOKENS);
  const g = await rig(t, { tokenAuthFile });
  replaceFile(tokenAuthFile, 'user,token,uid\nalice,alice-secret,1\n');
  await rejects(g.gateway.reload(), /see that the columns are token,user,uid/);
  equal((await g.send(`${P}/`, as('alice'))).status, 401);
});

test('a removed token ends so on the admin listener too', async (t) => {
  const adminTokenFile = tempFile(t, 'admin', `${RANDOM}\nsecond\n`);
  const g = await rig(t, { adminTokenFile });
  const statusOf = async (token) =>
    (await fetch(`${g.adminUrl}/metrics`, { headers: { 'slashgate-token': token } })).status;
  equal(await statusOf('second'), 200);
  replaceFile(adminTokenFile, `${RANDOM}\nwith space\n`);
  await until('a 401', async () => (await statusOf('second')) === 401);
  equal(await statusOf(RANDOM), 200);
});

test('a removed session key ends so too', async (t) => {
  const [first, second] = ['a', 'b'].map((letter) => letter.repeat(32));
  const sessionKeyFile = tempFile(t, 'keys', first);
  const g = await tokenTeam(t, { sessionKeyFile });
  await g.tab.signIn(g.root, { token: 'alice-secret' });
  const statusWith = async (keys) => {
    replaceFile(sessionKeyFile, keys);
    await rejects(g.gateway.reload(), /at least 32 characters/);
    return (await g.tab.request(g.root)).status;
  };
  deepEqual([await statusWith(`short\n${first}`), await statusWith(`short\n${second}`)], [200, 401]);
});

test('with the key file gone, sessions end and users can sign in again', async (t) => {
  const g = await oidcTeam(t, { workers: 2, sessionKeyFile: tempFile(t, 'keys', RANDOM) });
  await g.tab.signIn(g.at('web'), { login: 'alice' });
  rmSync(g.options.sessionKeyFile);
  await rejects(g.gateway.reload(), /no such file/);
  equal((await g.tab.request(g.at('web'))).status, 401);
  equal((await g.tab.go(g.at('web'))).body, 'ok');
});

test('a file with semicolons or tabs is read, and one with commas means what it does to kube-apiserver', () => {
  const users = (text) => {
    const { entries, problems } = parseTokenFile('f', Buffer.from(text), true);
    return [
      ...problems,
      ...entries.map(({ token, user }) => [token, user.name, user.uid, ...user.groups.slice(0, -1)]),
    ];
  };
  const lines =
    'token|user|uid|groups\na|Doe, Ann|1|dev,ops,qa\n|||\n"b"|bob|2|"dev,ops"\nc|cy|3|\nd|di||system:masters';
  for (const separator of [';', '\t'])
    deepEqual(users(`sep=${separator}\n${lines.replaceAll('|', separator)}`), [
      ['a', 'Doe, Ann', '1', 'dev', 'ops', 'qa'],
      ['b', 'bob', '2', 'dev', 'ops'],
      ['c', 'cy', '3'],
      ['d', 'di', '', 'system:masters'],
    ]);
  deepEqual(users('a;b,ann;x;y,1,"dev;ops"'), [['a;b', 'ann;x;y', '1', 'dev;ops']]);
  deepEqual(users('"a;b;c;d",ann,1'), [['a;b;c;d', 'ann', '1']]);
  deepEqual(users('a;ann;1;dev,ops,qa'), [['a', 'ann', '1', 'dev', 'ops', 'qa']]);
  deepEqual(users('a;b;c,ann,1'), [['a;b;c', 'ann', '1']]);
  match(read('a,ann,1\nb;bob;2;dev,ops,qa').warnings.join(), /^f:2: the token has semicolons/);
  for (const row of ['Kennwort;Benutzer;Nummer', 'user\ttoken\tuid'])
    match(users(row).join(), /^f:1: could be a heading[^,]*,/);
  match(users('a;ann').join(), /^f:1: has too few columns/);
});
