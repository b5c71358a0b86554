import { accessSync, constants } from 'node:fs';
import { delimiter, resolve } from 'node:path';

function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function findProgram(name) {
  const folders = name.includes('/') ? ['.'] : (process.env.PATH ?? '').split(delimiter);
  return folders.map((folder) => resolve(folder, name)).find(isExecutable);
}

/** The options of a test that needs these programs. It is skipped without them, unless SLASHGATE_SKIP_NOTHING is set. */
export function needing(...programs) {
  const missing = programs.filter((name) => !findProgram(name));
  return { skip: missing.length > 0 && !process.env.SLASHGATE_SKIP_NOTHING && `not on PATH: ${missing.join(', ')}` };
}

export function program(name) {
  const path = findProgram(name);
  if (!path) throw new Error(`not on PATH: ${name}`);
  return path;
}
