import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { parse } from 'yaml';
import { abortable } from '../base/timeouts.js';
import type { CommandLine } from './platform.js';

const MAX_OUTPUT_BYTES = 1024 * 1024;

export interface ProgramOptions {
  env?: NodeJS.ProcessEnv;
  /** It may read the terminal. */
  interactive?: boolean;
  signal: AbortSignal;
}

/** Runs a program that prints JSON or YAML. The user sees its standard error, and no error quotes its output. */
export async function outputOf(
  { file, args, windowsVerbatimArguments }: CommandLine,
  { env, interactive, signal }: ProgramOptions,
): Promise<unknown> {
  const child = spawn(file, args, {
    env,
    windowsVerbatimArguments,
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const read = async (): Promise<string> => {
    let output = '';
    for await (const chunk of child.stdout.setEncoding('utf8')) {
      output += chunk;
      if (output.length > MAX_OUTPUT_BYTES) throw new Error('it printed more than 1 MiB');
    }
    return output;
  };
  const [[code, endedBy], output] = await abortable(Promise.all([once(child, 'exit'), read()]), signal).finally(() => {
    child.kill();
    child.stdout?.destroy();
  });
  if (code !== 0) throw new Error(endedBy ? `it was ended by ${endedBy}` : `it exited with ${code}`);
  try {
    return parse(output, { logLevel: 'error', uniqueKeys: false });
  } catch {
    throw new Error('its output is not JSON');
  }
}
