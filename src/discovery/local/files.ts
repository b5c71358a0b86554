import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { codeOf, messageOf } from '../../base/errors.js';
import { forEachInSlices } from '../../base/pacer.js';
import { formatBytes } from '../../base/units.js';
import { ConfigError } from '../../model/errors.js';

export const STDIN = '-';

const STATS_AT_ONCE = 64;

/** Dot files are editors' scratch copies, and the `..data` links of a mounted ConfigMap. */
const MANIFEST_NAME = /^[^.#~].*\.(ya?ml|json)$/i;
const FILE_PROBLEMS: Record<string, string> = {
  ENOENT: 'no such file or folder',
  EACCES: 'permission denied',
  EISDIR: 'it is a folder, not a file',
};

function fileProblem(path: string, error: unknown): ConfigError {
  return new ConfigError(`${path}: ${FILE_PROBLEMS[codeOf(error)] ?? messageOf(error)}`);
}

export interface FoundFile {
  path: string;
  inFolder: boolean;
  /** False for standard input and other pipes, which can be read only once. */
  regular: boolean;
}

/** The file itself, or the manifests directly in a folder. */
export async function filesAt(path: string): Promise<FoundFile[]> {
  if (path === STDIN) return [{ path, inFolder: false, regular: false }];
  try {
    const info = await stat(path);
    if (!info.isDirectory()) return [{ path, inFolder: false, regular: info.isFile() }];
    const entries = await readdir(path, { withFileTypes: true });
    const names: string[] = [];
    const files: FoundFile[] = [];
    await forEachInSlices(
      entries,
      (entry) => !entry.isDirectory() && MANIFEST_NAME.test(entry.name) && names.push(entry.name),
    );
    await forEachInSlices(names.sort(), (name) =>
      files.push({ path: join(path, name), inFolder: true, regular: true }),
    );
    return files;
  } catch (error) {
    throw fileProblem(path, error);
  }
}

/** Stops reading as soon as the limit is passed. */
export async function readBounded(path: string, maxBytes: number): Promise<Buffer> {
  const stream: Readable = path === STDIN ? process.stdin : createReadStream(path);
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of stream) {
      size += chunk.length;
      if (size > maxBytes) throw new Error(`it is larger than ${formatBytes(maxBytes)} (--max-manifest-size)`);
      chunks.push(chunk);
    }
  } catch (error) {
    throw fileProblem(path, error);
  }
  // Not `Buffer.concat`: filling megabytes of new memory at once takes tens of milliseconds.
  const whole = Buffer.allocUnsafe(size);
  let at = 0;
  await forEachInSlices(chunks, (chunk) => {
    at += chunk.copy(whole, at);
  });
  return whole;
}

/** Changes whenever one of the files is written, replaced, relinked, added or removed. */
export async function fingerprint(paths: Iterable<string>): Promise<string> {
  const describe = async ({ path, regular }: FoundFile): Promise<string> => {
    if (!regular) return path;
    const { ino, size, mtimeMs, ctimeMs } = await stat(path);
    return `${path} ${ino} ${size} ${mtimeMs} ${ctimeMs}`;
  };
  const lines: string[] = [];
  for (const path of [...paths]) {
    const files = await filesAt(path).catch((error) => {
      lines.push(messageOf(error));
      return [];
    });
    for (let at = 0; at < files.length; at += STATS_AT_ONCE) {
      const some = files.slice(at, at + STATS_AT_ONCE);
      lines.push((await Promise.all(some.map((file) => describe(file).catch(messageOf)))).join('\n'));
    }
  }
  return lines.join('\n');
}
