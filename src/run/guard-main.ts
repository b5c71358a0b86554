// A small process beside the command, in the same process group. It ends the command if slashgate is killed.
// It also passes on slashgate's signals: if it got one itself, as from Ctrl-C, so did the command, and a second would force it out.
import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { type GuardMessage, SIGNALS } from './command.js';

const GRACE_MS = 5000;
/** Time for this process's own copy of a signal to be handled. */
const SETTLE_MS = 20;

interface Row {
  pid: number;
  parent: number;
  group: number;
  /** Tells a process from a later one with the same id. */
  startedAt: string;
}

const heard = new Map<string, number>();
let command: number | undefined;
/** The command's processes when it was last told to stop. Some, such as npm's shell, do not pass that on. */
let stopped: Row[] = [];
let work = Promise.resolve();

/** It is empty on a machine without `ps`. Then only the command itself is reached. */
async function processes(): Promise<Row[]> {
  const columns = ['pid', 'ppid', 'pgid', 'stat', 'lstart'].flatMap((name) => ['-o', `${name}=`]);
  const table = await new Promise<string>((resolve) =>
    execFile('ps', ['-A', ...columns], { maxBuffer: 2 ** 26 }, (_, output) => resolve(output)),
  );
  return [...table.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z ]\S* +(.*)$/gm)].map(
    ([, pid, parent, group, startedAt = '']) => ({
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      startedAt,
    }),
  );
}

/** Those of `all` that are among the `roots`, and their descendants. */
function withDescendants(all: Row[], isRoot: (row: Row) => boolean): Row[] {
  const found = new Set(all.filter(isRoot));
  for (const { pid } of found) for (const row of all) if (row.parent === pid) found.add(row);
  return [...found];
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has ended meanwhile.
  }
}

async function passOn(pid: number, name: NodeJS.Signals): Promise<void> {
  const [all] = await Promise.all([processes(), sleep(SETTLE_MS)]);
  const groups = new Set(all.filter((row) => row.pid === pid || row.pid === process.pid).map(({ group }) => group));
  const count = heard.get(name) ?? 0;
  heard.set(name, Math.max(0, count - 1));
  if (count > 0 && groups.size <= 1) return;
  if (name === 'SIGINT' || name === 'SIGTERM') stopped = withDescendants(all, (row) => row.pid === pid);
  signal(pid, name);
}

async function endAll(): Promise<void> {
  const isAmong = (rows: Row[], row: Row): boolean =>
    rows.some(({ pid, startedAt }) => pid === row.pid && startedAt === row.startedAt);
  if (!command && stopped.length === 0) return;
  let left = withDescendants(await processes(), (row) => row.pid === command || isAmong(stopped, row));
  for (const pid of new Set([command ?? [], left.map((row) => row.pid)].flat())) signal(pid, 'SIGTERM');
  for (
    const deadline = performance.now() + GRACE_MS;
    left.length > 0 && performance.now() < deadline;
    await sleep(50)
  ) {
    const before = left;
    left = withDescendants(await processes(), (row) => isAmong(before, row));
  }
  for (const { pid } of left) signal(pid, 'SIGKILL');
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
