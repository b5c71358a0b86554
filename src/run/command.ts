// Runs the user's command with the terminal, passes signals on, and gives its exit code.
import { type ChildProcess, fork, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { constants } from 'node:os';
import { codeOf, ignoreError, messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { commandLine, findProgram } from '../kube/platform.js';

export const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const;

/** What the guard is told: the command's process, a signal to pass on, or that the command has ended. */
export type GuardMessage = { pid: number } | { signal: NodeJS.Signals } | 'ended';

/** A shell's exit codes. */
const [CANNOT_RUN, NOT_FOUND, SIGNALLED] = [126, 127, 128];
/** By this variable the guard knows the command's processes, also once their parent has ended. */
const [MARK, RUN_ID] = ['SLASHGATE_RUN_ID', randomUUID()];
const IS_WINDOWS = process.platform === 'win32';

/** Starts `guard-main.ts`. Windows needs none: its console signals the command, and Node's children end with it. */
export async function startGuard(): Promise<ChildProcess | undefined> {
  if (IS_WINDOWS) return undefined;
  const guard = fork(new URL('./guard-main.js', import.meta.url), [`${MARK}=${RUN_ID}`], {
    env: { PATH: process.env.PATH },
    execArgv: [],
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  });
  await Promise.race([once(guard, 'message'), once(guard, 'exit')]);
  return guard.on('error', ignoreError);
}

export interface CommandOptions {
  /** The words that go before it, to enter a namespace. */
  prefix: readonly string[];
  env: NodeJS.ProcessEnv;
  guard: ChildProcess | undefined;
  onNotice(text: string): void;
}

/** Resolves to the exit code, which is 128 more than the signal's number if one ended it. */
export async function runCommand(
  words: readonly string[],
  { prefix, env, guard, onNotice }: CommandOptions,
): Promise<number> {
  const [first = '', ...rest] = [...prefix, ...words];
  const tell = (message: GuardMessage): boolean => Boolean(guard?.connected && (guard.send(message) || true));
  try {
    // Only there does Node not find every program by itself.
    const { file, args, ...options } = commandLine((IS_WINDOWS && findProgram(first)) || first, rest);
    const child = spawn(file, args, { ...options, env: { ...env, [MARK]: RUN_ID }, stdio: 'inherit' });
    if (child.pid) tell({ pid: child.pid });
    for (const signal of SIGNALS) process.on(signal, () => tell({ signal }) || IS_WINDOWS || child.kill(signal));
    const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
    return code ?? SIGNALLED + constants.signals[signal];
  } catch (error) {
    const causes: Record<string, string> = { ENOENT: 'there is no such program', E2BIG: 'its variables are too large' };
    onNotice(`cannot run ${quoted(words[0] ?? '')}: ${causes[codeOf(error)] ?? messageOf(error)}`);
    return codeOf(error) === 'ENOENT' ? NOT_FOUND : CANNOT_RUN;
  } finally {
    if (guard && tell('ended')) await once(guard, 'exit');
  }
}
