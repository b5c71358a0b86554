import { deepEqual, equal, ok } from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { SETTING_NAMES } from '../../dist/model/settings.js';
import { drive, launch, MAIN, ROOT, run, slashgateHere } from '../support/cli.js';
import { needing } from '../support/programs.js';
import { REFERENCE, withTables } from '../support/reference.js';
import { Backend, until } from '../support/wire.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const README = read('README.md');
const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(`${ROOT}docs`).flatMap((name) => (name.endsWith('.md') ? [`docs/${name}`] : [])),
];

/** Runs a command as typed, on free ports. npm starts a tree of processes, so the whole group is ended. */
function typed(t, command) {
  const child = launch(t, ['sh', '-c', command], {
    env: { SLASHGATE_LISTEN: '0', SLASHGATE_ADMIN_LISTEN: '0' },
    detached: true,
  });
  t.after(() => process.kill(-child.pid, 'SIGTERM'));
  return drive(t, child);
}

test("the README's demo and its examples work as typed", needing('curl'), async (t) => {
  const g = await typed(t, /^npm ci && (npm run demo)/m.exec(README)[1]);
  const examples = [...README.matchAll(/^\$ (.*)\n(.*)/gm)];
  equal(examples.length, 2);
  for (const [, command, line] of examples) {
    const { out } = await run(t, ['sh', '-c', command.replace(':8080', `:${g.port}`)], { env: { no_proxy: '*' } });
    ok(out.split('\n').includes(line), `${command} printed ${out}`);
  }
});

test("the README's command for your own app prints URLs that reach it", async (t) => {
  const backend = await Backend.start(t);
  // npx would build again, under the feet of the other tests. test/system/install runs the installed command.
  const command = /^npx slashgate (serve .*)/m.exec(README)[1].replace(':3000', `:${backend.port}`);
  const g = await typed(t, `"${process.execPath}" "${MAIN}" ${command}`);
  const [prefixed, named] = await until('the URLs', () => /(\S+\/proxy\/)\n +(\S+)\n/.exec(g.child.out)?.slice(1));
  deepEqual(
    [await (await fetch(prefixed)).text(), (await g.send('/', { host: new URL(named).host })).body],
    ['ok', 'ok'],
  );
});

test('the reference has every flag, setting and metric as the code has it', () => {
  const page = readFileSync(REFERENCE, 'utf8');
  equal(page, withTables(page), 'run: node test/support/reference.js');
  const settings = /## Settings(.*)## Metrics/s.exec(page)[1];
  deepEqual(
    [...settings.matchAll(/^\| `(.+?)`/gm)].map(([, name]) => name),
    SETTING_NAMES,
  );
});

test("the manual's explain example is what explain prints", async (t) => {
  const [, url, output] = /\$ slashgate explain '(.*)'\n([^`]*)/.exec(read('docs/operations.md'));
  equal((await slashgateHere(t, ['explain', url])).out, output);
});

test('check passes on every folder of examples', async (t) => {
  const folders = readdirSync(`${ROOT}examples`, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  for (const folder of ['', ...folders.map(({ name }) => name)]) {
    const { code, err } = await slashgateHere(t, ['check', '-f', join(ROOT, 'examples', folder)]);
    equal(code, 0, err);
  }
});

test('every link between pages leads somewhere, and to a heading that is there', () => {
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor))
        ? []
        : `${page}: ${link}`;
    }),
  );
  deepEqual(broken, []);
});
