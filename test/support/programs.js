import { spawnSync } from 'node:child_process';

/** Test options that skip a test if a program is not on PATH. In CI nothing is skipped, so it fails there. */
export function needing(...programs) {
  const missing = programs.filter((program) => spawnSync(program, ['--version']).error);
  return { skip: missing.length > 0 && !process.env.CI && `${missing.join(', ')} is not installed` };
}
