// A file for each record, named REALM.KIND.KEY.json. It is written beside its place and then renamed, so a crash in a
// write harms no other record, nor the earlier content of this one.
import { randomUUID } from 'node:crypto';
import { watch } from 'node:fs';
import {
  access,
  chmod,
  constants,
  mkdir,
  open,
  readdir,
  readFile,
  rename,
  rm,
  stat,
  utimes,
  writeFile,
} from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf, ignoreError } from '../base/errors.js';
import type { RecordKind, StoredRecord, StoreOptions } from '../model/session-store.js';
import type { Shelf } from './local-store.js';
import { LOCK_MS, type Lock, withLock } from './lock.js';

const FILE_NAME = /^([\w-]+)\.(session|cookie|ticket|link)\.([\w-]+)\.json(\.[\w-]+)?$/;
/** A file of this age that holds no record was left by a crash. */
const LONGEST_WRITE_MS = 60_000;

/** Undefined if the file is missing or damaged. */
async function recordIn(file: string): Promise<StoredRecord | undefined> {
  try {
    const record = JSON.parse(await readFile(file, 'utf8'));
    return typeof record?.expiresAt === 'number' ? record : undefined;
  } catch (error) {
    if (error instanceof SyntaxError || codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** The folder must be private, since whoever could write to it could forge a session. */
async function makePrivate(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const { uid } = await stat(folder);
  if (uid !== (process.getuid?.() ?? uid)) throw new Error('it belongs to another user');
  await chmod(folder, 0o700);
  await access(folder, constants.W_OK);
}

/** Flushes the folder to disk, or a power cut could undo a sign-out. Windows cannot flush a folder. */
async function flush(folder: string): Promise<void> {
  const handle = await open(folder);
  await handle.sync().finally(() => handle.close());
}

function lockAt(folder: string, file: string): Lock {
  return {
    async take() {
      // Somebody may have deleted the folder, to sign everyone out.
      await makePrivate(folder);
      try {
        await writeFile(file, '', { flag: 'wx', mode: 0o600 });
        return true;
      } catch (error) {
        if (codeOf(error) !== 'EEXIST') throw error;
        const held = await stat(file).catch(ignoreError);
        if (held && Math.abs(Date.now() - held.mtimeMs) > LOCK_MS) await rm(file, { force: true });
        return false;
      }
    },
    keep: () => utimes(file, new Date(), new Date()),
    release: () => rm(file, { force: true }),
  };
}

/** Rejects if the folder cannot be made this user's alone. Several gateways may share it. */
export async function folderShelf(folder: string, { realm, onSessionChange }: StoreOptions): Promise<Shelf> {
  await makePrivate(folder);
  const fileOf = (kind: RecordKind, key: string): string => join(folder, `${realm}.${kind}.${key}.json`);
  // A gateway may be several processes, as under node:cluster or during an upgrade.
  const watcher = watch(folder, { persistent: false }, (_, name) => {
    const [, owner, kind, key, draft] = FILE_NAME.exec(name ?? '') ?? [];
    if (owner === realm && kind === 'session' && !draft) onSessionChange(key);
  }).on('error', ignoreError);
  return {
    // This also clears up after gateways that never ran again.
    async *existing() {
      for (const name of await readdir(folder)) {
        const [, owner, kind, key, draft] = FILE_NAME.exec(name) ?? [];
        if (!key) continue;
        const file = join(folder, name);
        const record = draft ? undefined : await recordIn(file).catch(() => undefined);
        const expiresAt = record?.expiresAt ?? ((await stat(file).catch(ignoreError))?.mtimeMs ?? 0) + LONGEST_WRITE_MS;
        if (expiresAt <= Date.now()) await rm(file, { force: true });
        else if (record && owner === realm) yield [kind as RecordKind, key, record];
      }
    },
    read: (kind, key) => recordIn(fileOf(kind, key)),
    async write(kind, key, record) {
      const draft = `${fileOf(kind, key)}.${randomUUID()}`;
      try {
        await writeFile(draft, JSON.stringify(record), { mode: 0o600 });
        await rename(draft, fileOf(kind, key));
      } finally {
        await rm(draft, { force: true });
      }
    },
    async delete(kind, key) {
      await rm(fileOf(kind, key), { force: true });
      if (kind === 'session') await flush(folder).catch(ignoreError);
    },
    locked: (key, work) => withLock(lockAt(folder, `${fileOf('session', key)}.lock`), work),
    close: () => watcher.close(),
  };
}
