// One contract for the three session stores, and then what is particular to a folder.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { folderShelf } from '../../dist/store/folder-shelf.js';
import { LocalStore, memoryShelf } from '../../dist/store/local-store.js';
import { RedisStore } from '../../dist/store/redis-store.js';
import { launch, ROOT, serve } from '../support/cli.js';
import { TestProvider } from '../support/provider.js';
import { needsRedis, redis } from '../support/redis.js';
import { rig, tempFile, tempFolder } from '../support/rig.js';
import { Tab } from '../support/tab.js';
import { asFlags, oidcTeam, TOKENS, tokenTeam, withUrls } from '../support/team.js';
import { Backend, closedPort, until } from '../support/wire.js';

const ALICE = { token: 'alice-secret' };
const FEW = { each: 3, all: 5 };
const LIMITS = { session: FEW, cookie: FEW, ticket: FEW, link: FEW };

let lastExpiry = 0;
/** Each expires after the one before. */
function record(sealed, owner = 'ann') {
  lastExpiry = Math.max(lastExpiry + 1, Date.now() + 3_600_000);
  return { version: 1, owner, expiresAt: lastExpiry, sealed };
}

async function opened(t, make, realm = 'one') {
  const changes = [];
  const store = await make({ realm, limits: LIMITS, onSessionChange: (key) => changes.push(key), report() {} });
  t.after(() => store.close());
  const held = async (kind, keys) => {
    const records = await Promise.all([...keys].map((key) => store.load(kind, key)));
    return [...keys].filter((_, i) => records[i]).join('');
  };
  return Object.assign(store, { changes, held });
}

const inFolder = (folder) => async (options) => new LocalStore(await folderShelf(folder, options), options);
const PLACES = {
  memory: [{}, async () => (options) => new LocalStore(memoryShelf(), options)],
  folder: [{}, async (t) => inFolder(tempFolder(t))],
  Redis: [
    needsRedis,
    async (t) => {
      const { sessionStore } = (await redis(t)).options;
      return (options) => new RedisStore(sessionStore, options);
    },
  ],
};

for (const [name, [needs, place]] of Object.entries(PLACES)) {
  describe(name, needs, () => {
    test('a record comes back as it was saved, by its kind, key and realm alone', async (t) => {
      const make = await place(t);
      const [store, other] = [await opened(t, make), await opened(t, make, 'two')];
      const saved = record('é'.repeat(100_000));
      await store.save('session', 'a', saved);
      deepEqual(await store.load('session', 'a'), saved);
      for (const missing of [store.load('cookie', 'a'), store.load('session', 'b'), other.load('session', 'a')])
        equal(await missing, undefined);
    });

    test('one caller gets a removed record, nothing brings it back, and each change is told', async (t) => {
      const store = await opened(t, await place(t));
      const first = record('first');
      await store.save('session', 'a', first);
      equal(await store.replace('session', 'a', { ...first, sealed: 'second' }), true);
      await until('word of the change', () => store.changes.splice(0).includes('a'));
      const removing = [1, 2, 3].map(() => store.remove('session', 'a'));
      const replacing = store.replace('session', 'a', first);
      deepEqual((await Promise.all(removing)).filter(Boolean), [{ ...first, sealed: 'second' }]);
      deepEqual([await replacing, await store.load('session', 'a')], [false, undefined]);
      await until('word of the removal', () => store.changes.includes('a'));
    });

    test('a record expires by itself', async (t) => {
      const store = await opened(t, await place(t));
      await store.save('ticket', 'a', { ...record('short'), expiresAt: Date.now() + 50 });
      await store.save('ticket', 'b', record('long'));
      await until('the expiry', async () => (await store.held('ticket', 'ab')) === 'b');
      equal(await store.remove('ticket', 'a'), undefined);
    });

    test("past a limit the oldest record goes: the owner's own first, and never one of another kind", async (t) => {
      const store = await opened(t, await place(t));
      await store.save('session', 'x', record('', 'bob'));
      await store.save('cookie', 'a', record(''));
      await Promise.all([...'abcde'].map((key) => store.save('session', key, record(''))));
      equal(await store.held('session', 'xabcde'), 'xcde');
      await store.remove('session', 'd');
      await store.save('session', 'f', record(''));
      for (const key of 'yz') await store.save('session', key, record('', 'cy'));
      deepEqual([await store.held('session', 'xabcdefyz'), await store.held('cookie', 'a')], ['cefyz', 'a']);
      await until('word of each', () => [...'abx'].every((key) => store.changes.includes(key)));
    });

    test('work for one key takes turns, also after a failure, and waits for no other key', async (t) => {
      const store = await opened(t, await place(t));
      let [inside, most] = [0, 0];
      const work = async (fails) => {
        most = Math.max(most, ++inside);
        await store.exclusively('other', nextTurn);
        inside--;
        if (fails) throw new Error('no');
        return 'done';
      };
      const outcomes = await Promise.allSettled([0, 1, 0].map((fails) => store.exclusively('a', () => work(fails))));
      deepEqual([most, outcomes.map(({ value, reason }) => value ?? reason.message)], [1, ['done', 'no', 'done']]);
    });
  });
}

test('a folder is counted again at the start, and cleared of what has expired or is damaged', async (t) => {
  const folder = tempFolder(t);
  const [first, gone] = [await opened(t, inFolder(folder)), await opened(t, inFolder(folder), 'gone')];
  for (const key of 'cba') await first.save('session', key, record(key));
  await gone.save('session', 'old', { ...record(''), expiresAt: 1 });
  const newer = JSON.stringify({ ...record('', 'bob'), version: 2 });
  const files = { 'one.session.cut.json': '{"vers', 'one.session.a.json.1f': '', 'one.link.v2.json': newer, notes: '' };
  for (const [name, text] of Object.entries(files)) {
    writeFileSync(join(folder, name), text);
    utimesSync(join(folder, name), 1, 1);
  }
  const second = await opened(t, inFolder(folder));
  await second.save('session', 'd', record('d'));
  deepEqual(readdirSync(folder).sort(), [
    'notes',
    'one.link.v2.json',
    ...[...'abd'].map((key) => `one.session.${key}.json`),
  ]);
  await until('the other process to hear of it', () => first.changes.includes('c'));
});

test('a kill in the middle of writing loses no session', async (t) => {
  const folder = tempFolder(t);
  const script = `import { folderShelf } from '${ROOT}dist/store/folder-shelf.js';
    const shelf = await folderShelf(process.argv[1], { realm: 'one', onSessionChange() {} });
    const write = (key) => shelf.write('session', key, { expiresAt: Date.now() + 1e6, sealed: key.repeat(2e6) });
    for (;;) { await Promise.all([...'abcd'].map(write)); console.log('written'); }`;
  const writer = launch(t, [process.execPath, '--input-type=module', '-e', script, folder]);
  await writer.untilOutput(/written/);
  await until('a write to be under way', () => readdirSync(folder).length > 4);
  writer.kill('SIGKILL');
  await writer.ended;
  equal(await (await opened(t, inFolder(folder))).held('session', 'abcd'), 'abcd');
});

/** `slashgate serve` on a fixed port, for a user whose state directory is `state`. */
async function installed(t, state, options) {
  const [backend, port] = [await Backend.start(t), await closedPort()];
  const flags = asFlags({ service: `web=${backend.url}`, listen: `127.0.0.1:${port}`, ...options });
  const start = async () => {
    const g = withUrls(await serve(t, flags, { backend, env: { XDG_STATE_HOME: state } }));
    const restart = () => g.child.kill('SIGKILL') && g.child.ended.then(start);
    return Object.assign(g, { restart });
  };
  return start();
}

test('with no option set, a session and a sign-out outlast a restart, and the folder gives nothing away', async (t) => {
  const [state, provider] = [tempFolder(t), await TestProvider.start(t)];
  const g = await installed(t, state, provider.options);
  provider.register(g.root);
  const [stays, leaves] = [1, 2].map(() => new Tab({ ca: provider.ca }));
  for (const tab of [stays, leaves]) await tab.signIn(g.at('web'), { login: 'alice' });
  const copy = leaves.copy();
  await leaves.go(`${g.root}/.slashgate/sign-out`, { form: {} });
  await g.restart();
  deepEqual([(await stays.request(g.at('web'))).status, (await copy.request(g.at('web'))).status], [200, 401]);

  const folder = join(state, 'slashgate', 'sessions');
  const files = readdirSync(folder).map((name) => join(folder, name));
  deepEqual([...new Set([folder, ...files].map((path) => (statSync(path).mode & 0o777).toString(8)))], ['700', '600']);
  const texts = files.map((file) => readFileSync(file, 'utf8'));
  deepEqual([...new Set(texts.map((text) => JSON.parse(text).version))], [1]);
  const ids = stays.cookies.map(({ value }) => value).filter((value) => value.length > 1);
  for (const secret of [...provider.issued, ...ids, 'alice']) ok(!`${files}${texts}`.includes(secret), secret);
});

test("two gateways of one user keep their sessions apart, and neither replaces the other's cookie", async (t) => {
  const [state, tokenAuthFile, tab] = [tempFolder(t), tempFile(t, 'tokens', TOKENS), new Tab()];
  const [one, two] = await Promise.all([1, 2].map(() => installed(t, state, { tokenAuthFile })));
  const statuses = () => Promise.all([one, two].map(async (g) => (await tab.request(g.at('web'))).status));
  await tab.signIn(one.at('web'), ALICE);
  deepEqual(await statuses(), [200, 401]);
  equal((await tab.request(one.at('web'), { port: two.port })).status, 401);
  equal((await tab.go(two.at('web'))).alert, undefined);
  await tab.signIn(two.at('web'), ALICE);
  deepEqual(await statuses(), [200, 200]);
  await tab.go(`${two.root}/.slashgate/sign-out`, { form: {} });
  deepEqual(await statuses(), [200, 401]);
});

test('where nothing can be written, sessions are in memory, and a restart signs everyone out', async (t) => {
  const g = await installed(t, tempFile(t, 'file', ''), { tokenAuthFile: tempFile(t, 'tokens', TOKENS) });
  await g.untilEvent('SessionsInMemory', /--session-store.*ENOTDIR/);
  const tab = new Tab();
  equal((await tab.signIn(g.at('web'), ALICE)).body, 'ok');
  await g.restart();
  equal((await tab.request(g.at('web'))).status, 401);
  equal((await tab.signIn(g.at('web'), ALICE)).body, 'ok');
});

test('a session does not outlast a change of provider, of who is let in, or of key', async (t) => {
  const sessionStore = tempFolder(t);
  const g = await oidcTeam(t, { sessionStore });
  await g.tab.signIn(g.root, { login: 'alice' });
  const statusWith = async (options) => (await g.tab.request(g.root, { port: (await g.replica(options)).port })).status;
  equal(await statusWith({}), 200);
  equal(await statusWith((await TestProvider.start(t)).options), 401);
  equal(await statusWith({ oidcEmailDomains: 'other.test' }), 401);
  equal(await statusWith({ sessionKeyFile: tempFile(t, 'key', 'k'.repeat(32)) }), 401);
});

test("a folder that others could write to becomes its owner's alone, and deleting it signs everyone out", async (t) => {
  const sessionStore = tempFolder(t);
  const folder = join(sessionStore, 'sessions');
  mkdirSync(folder);
  chmodSync(folder, 0o777);
  const g = await tokenTeam(t, { sessionStore });
  equal(statSync(folder).mode & 0o777, 0o700);
  await g.tab.signIn(g.at('web'), ALICE);
  rmSync(folder, { recursive: true });
  await until('a 401', async () => (await g.tab.request(g.at('web'))).status === 401);
  equal((await g.tab.signIn(g.at('web'), ALICE)).body, 'ok');
});

test('a store that cannot be used is named, and its password is not', async (t) => {
  const tokenAuthFile = tempFile(t, 'tokens', TOKENS);
  for (const [sessionStore, message] of [
    [tokenAuthFile, /--session-store \S+tokens: ENOTDIR/],
    ['redis://:hunter2@127.0.0.1:1', /needs --session-key-file; make one/],
    ...[
      'redis://:hun/ter2@127.0.0.1',
      'redis://:hunter2%@127.0.0.1',
      'valkey://:hunter2@127.0.0.1',
      'redis:/x',
      'redis://:ter2%ab@127.0.0.1',
      'valkey:6379',
    ].map((url) => [url, /must be a folder, memory, or redis/]),
  ]) {
    await rejects(rig(t, { tokenAuthFile, sessionStore }), ({ message: got }) => {
      match(got, message);
      return !/ter2/.test(got);
    });
  }
});

test("one program, mounted on two ports, does not take its other self's sessions", async (t) => {
  const [backend, tokenAuthFile] = [await Backend.start(t), tempFile(t, 'tokens', TOKENS)];
  const script = `import http from 'node:http'; import { createGateway } from 'slashgate';
    const gateway = await createGateway({ service: 'web=${backend.url}', tokenAuthFile: '${tokenAuthFile}' });
    http.createServer(gateway.handle).listen(process.env.PORT, '127.0.0.1', () => console.log('up'));`;
  const env = { XDG_STATE_HOME: tempFolder(t) };
  const start = async (port) => {
    const child = launch(t, [process.execPath, '--input-type=module', '-e', script], { env: { ...env, PORT: port } });
    return child.untilOutput(/^up/m).then(() => child);
  };
  const ports = [await closedPort(), await closedPort()];
  const [first] = await Promise.all(ports.map(start));
  const [tab, url] = [new Tab(), withUrls({ port: ports[0] }).under('web')];
  equal((await tab.signIn(url, ALICE)).body, 'ok');
  equal((await tab.request(url, { port: ports[1] })).status, 401);
  first.kill('SIGKILL');
  await first.ended.then(() => start(ports[0]));
  equal((await tab.request(url)).status, 200);
});
