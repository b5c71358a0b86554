import { type SpawnOptions, spawn } from 'node:child_process';
import { quoted } from '../base/text.js';

/** Runs a command on the gateway's host. Rejects unless it exits with 0. Its output is not kept. */
export function execute(
  [program = '', ...args]: readonly string[],
  signal: AbortSignal,
  options?: Pick<SpawnOptions, 'shell' | 'env'>,
): Promise<void> {
  return new Promise((resolve, reject) => {
    // A process group of its own, so that a timeout also ends what the command started.
    const detached = process.platform !== 'win32';
    const child = spawn(program, args, { ...options, stdio: 'ignore', detached });
    child.unref();
    const kill = (): void => {
      reject(signal.reason);
      try {
        if (child.pid) process.kill(detached ? -child.pid : child.pid, 'SIGKILL');
      } catch {
        // It has just ended by itself.
      }
    };
    signal.addEventListener('abort', kill);
    child.on('error', reject).on('exit', (code, endedBy) => {
      signal.removeEventListener('abort', kill);
      if (code === 0) resolve();
      else
        reject(
          new Error(
            `${options?.shell ? 'the command' : `command ${quoted(program)}`} ${endedBy ? `was ended by ${endedBy}` : `exited with ${code}`}`,
          ),
        );
    });
  });
}
