// The linter holds the import directions of docs/architecture.md.
import { deepEqual, ok } from 'node:assert/strict';
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { test } from 'node:test';
import { ROOT, run } from '../support/cli.js';
import { tempFolder } from '../support/rig.js';

const FOLDERS = readdirSync(`${ROOT}src`, { withFileTypes: true }).flatMap((entry) =>
  entry.isDirectory() ? [entry.name] : [],
);
const ROWS = [...readFileSync(`${ROOT}docs/architecture.md`, 'utf8').matchAll(/^\| `([\w-]+)` \|.*\| (.*) \|$/gm)];

test('each folder, and its subfolders, may import what the manual says and nothing else', async (t) => {
  const project = tempFolder(t);
  const mayImport = new Map(ROWS.map(([, folder, allowed]) => [folder, allowed]));
  const forbidden = [];
  for (const from of FOLDERS) {
    ok(mayImport.has(from), `docs/architecture.md has no row for ${from}`);
    for (const to of FOLDERS.filter((folder) => folder !== from)) {
      for (const file of [`src/${from}/${to}.ts`, `src/${from}/deeper/${to}.ts`]) {
        mkdirSync(dirname(join(project, file)), { recursive: true });
        writeFileSync(join(project, file), `import '${relative(dirname(file), `src/${to}/any.js`)}';\n`);
        const allowed = mayImport.get(from);
        if (allowed !== 'anything' && !allowed.split(', ').includes(to)) forbidden.push(file);
      }
    }
  }
  cpSync(`${ROOT}biome.json`, join(project, 'biome.json'));
  const flags = ['--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none'];
  const { out } = await run(t, [process.execPath, `${ROOT}node_modules/@biomejs/biome/bin/biome`, 'lint', ...flags], {
    cwd: project,
  });
  const refused = [...out.matchAll(/noRestrictedImports,file=(?:[^,]*\/)?(src\/[^,]+)/g)].map(([, file]) => file);
  deepEqual(refused.sort(), forbidden.sort());
});
