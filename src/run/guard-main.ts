// A small process beside the command, in the same process group. It passes slashgate's signals on, and ends what is left
// of the command when that ends or slashgate is killed. Its argument is a variable that marks the command's processes.
import { execFile } from 'node:child_process';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { listed, printable } from '../base/text.js';
import { type GuardMessage, SIGNALS } from './command.js';

const GRACE_MS = 5000;
/** Time for this process's own copy of a signal to be handled. */
const SETTLE_MS = 20;
const ROW = /^ *(\d+) +(\d+) +(\d+) +([^Z ]\S*) +(\S+)(.*)$/gm;

interface Row {
  pid: number;
  parent: number;
  group: number;
  program: string;
  isMarked: boolean;
  /** It has begun a session of its own, as a daemon does, or a browser that the command opened. */
  isDetached: boolean;
}

const [, , mark = ''] = process.argv;
/** How often each signal has reached this process, and not yet been matched with one of slashgate's. */
const heard = new Map<string, number>();
let command: number | undefined;
let work = Promise.resolve();

/** It is empty on a machine without `ps`. Then only the command itself is reached. */
async function processes(): Promise<Row[]> {
  const columns = ['pid', 'ppid', 'pgid', 'stat', 'command'].flatMap((name) => ['-o', `${name}=`]);
  const table = await new Promise<string>((resolve) =>
    execFile('ps', ['axeww', ...columns], { maxBuffer: 2 ** 27 }, (_, output) => resolve(output)),
  );
  return [...table.matchAll(ROW)].map(([, pid, parent, group, state = '', program = '', variables = '']) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    program: basename(program),
    isMarked: variables.includes(mark) && Number(pid) !== process.pid,
    isDetached: state.includes('s'),
  }));
}

function groupOf(all: readonly Row[], pid: number): number | undefined {
  return all.find((row) => row.pid === pid)?.group;
}

function withDescendants(all: readonly Row[], isRoot: (row: Row) => boolean): Set<number> {
  const found = new Set(all.filter(isRoot).map(({ pid }) => pid));
  for (const parent of found) for (const row of all) if (row.parent === parent && !row.isDetached) found.add(row.pid);
  return found;
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has ended meanwhile.
  }
}

/** A signal to the whole group, as from Ctrl-C, has reached the command already. Many programs take a second as "quit at once". */
async function passOn(pid: number, name: NodeJS.Signals): Promise<void> {
  await sleep(SETTLE_MS);
  const count = heard.get(name) ?? 0;
  heard.set(name, Math.max(0, count - 1));
  const all = count > 0 ? await processes() : [];
  if (count === 0 || groupOf(all, pid) !== groupOf(all, process.pid)) signal(pid, name);
}

async function endAll(): Promise<void> {
  let all = await processes();
  const ownGroup = groupOf(all, process.pid);
  let left = withDescendants(all, ({ pid, group, isMarked }) => pid === command || (isMarked && group === ownGroup));
  for (const pid of command ? left.add(command) : left) signal(pid, 'SIGTERM');
  const deadline = performance.now() + GRACE_MS;
  while (left.size > 0 && performance.now() < deadline) {
    const before = left;
    all = await sleep(50).then(processes);
    left = withDescendants(all, ({ pid }) => before.has(pid));
  }
  for (const pid of left) signal(pid, 'SIGKILL');
  const daemons = all
    .filter(({ pid, isMarked }) => isMarked && !left.has(pid))
    .map(({ program, pid }) => `${program} (${pid})`);
  if (daemons.length > 0)
    console.error(
      printable(`slashgate: these have detached and still run, but their forwards are closed: ${listed(daemons)}`),
    );
}

// Under this title, `pkill node` and `pkill -f slashgate` pass it by, so that their signal is passed on.
process.title = 'run-guard';
for (const name of SIGNALS) process.on(name, () => heard.set(name, (heard.get(name) ?? 0) + 1));
process.on('message', (message: GuardMessage) => {
  if (message === 'ended') {
    command = undefined;
    process.disconnect();
  } else if ('pid' in message) command = message.pid;
  else work = work.then(() => (command ? passOn(command, message.signal) : undefined));
});
process.on('disconnect', () => void work.then(endAll));
process.send?.('ready');
