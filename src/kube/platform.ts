// Where kubectl finds the home folder and a program. Node's own rules differ from Go's, most of all on Windows.
import { type Stats, statSync } from 'node:fs';
import { homedir } from 'node:os';
import path, { type PlatformPath } from 'node:path';
import { quoted } from '../base/text.js';

const USUAL_EXTENSIONS = '.com;.exe;.bat;.cmd';
const [OWNER_MAY_WRITE, ANYONE_MAY_RUN] = [0o200, 0o111];

/** What these rules ask of the machine, so that those of Windows can be tested anywhere. */
export interface Platform {
  isWindows: boolean;
  /** An environment variable. On Windows, the case of its name does not matter. */
  variable(name: string): string | undefined;
  stat(file: string): Pick<Stats, 'mode' | 'isDirectory'> | undefined;
}

export const THIS_PLATFORM: Platform = {
  isWindows: process.platform === 'win32',
  variable: (name) => process.env[name],
  stat(file) {
    try {
      return statSync(file);
    } catch {
      return undefined;
    }
  },
};

export function pathsOf({ isWindows }: Platform): PlatformPath {
  return isWindows ? path.win32 : path.posix;
}

function homeOnWindows({ variable, stat }: Platform): string | undefined {
  const [home, drive, folder, profile] = ['HOME', 'HOMEDRIVE', 'HOMEPATH', 'USERPROFILE'].map(variable);
  const onDrive = drive && folder && drive + folder;
  const withConfig = [home, onDrive, profile].find((one) => one && stat(path.win32.join(one, '.kube', 'config')));
  // client-go has another order here, which is that of the tools that write a kubeconfig.
  const named = [home, profile, onDrive].flatMap((one) => one || []);
  const isWritable = (one: string): boolean => {
    const found = stat(one);
    return found?.isDirectory() === true && (found.mode & OWNER_MAY_WRITE) !== 0;
  };
  return withConfig ?? named.find(isWritable) ?? named.find((one) => stat(one)) ?? named[0];
}

/** A file in `~/.kube`. */
export function inKubeFolder(name: string, platform = THIS_PLATFORM): string {
  const home = platform.isWindows ? homeOnWindows(platform) : platform.variable('HOME');
  return pathsOf(platform).join(home || homedir(), '.kube', name);
}

/** The file that `name` stands for, with an extension from PATHEXT on Windows. */
function programAt(name: string, { isWindows, variable, stat }: Platform): string | undefined {
  const extensions = (variable('PATHEXT') || USUAL_EXTENSIONS).toLowerCase().split(';').filter(Boolean);
  const extended = extensions.map((extension) => `${name}.${extension.replace(/^\./, '')}`);
  // A name with no extension is no program on Windows. The Google and Azure tools keep a shell script under it.
  const candidates = isWindows ? [...(/\.[^:\\/]*$/.test(name) ? [name] : []), ...extended] : [name];
  return candidates.find((file) => {
    const found = stat(file);
    return found && !found.isDirectory() && (isWindows || found.mode & ANYONE_MAY_RUN);
  });
}

/**
 * The program that a command names, or undefined. A bare name is looked for on this process's PATH, and never in the
 * working folder, where a cloned repository could put a program of that name.
 */
export function findProgram(command: string, platform = THIS_PLATFORM): string | undefined {
  const { isWindows, variable } = platform;
  // A file that exists is not checked further: the system's own error says best why it cannot run.
  if (!isWindows && command.includes('/')) return command;
  if (isWindows && /[:\\/]/.test(command)) return programAt(command, platform);
  const paths = pathsOf(platform);
  const list = variable('PATH') ?? '';
  // On Windows, a folder may be in quotes, and then have a semicolon.
  const folders = isWindows
    ? (list.match(/(?:"[^"]*"|[^;])+/g) ?? []).map((one) => one.replaceAll('"', ''))
    : list.split(':');
  const find = (folder: string): string | undefined => programAt(paths.join(folder, command), platform);
  for (const folder of folders.filter(paths.isAbsolute)) {
    const file = find(folder);
    if (file) return file;
  }
  const nearby = [...folders, ...(isWindows ? ['.'] : [])].map(find).find(Boolean);
  if (nearby)
    throw new Error(
      `it is only found from the working folder, as ${quoted(nearby)}; give its whole path if it is meant`,
    );
  return undefined;
}

export interface CommandLine {
  file: string;
  args: string[];
  windowsVerbatimArguments?: boolean;
}

/** Node starts no batch file by itself, and `gcloud.cmd` and `az.cmd` are such. */
export function commandLine(file: string, args: string[], { isWindows, variable } = THIS_PLATFORM): CommandLine {
  if (!isWindows || !/\.(?:bat|cmd)$/i.test(file)) return { file, args };
  // cmd.exe acts on these even inside quotes, so an argument with one could run a command of its own.
  if ([file, ...args].some((word) => /["%!\r\n]/.test(word)))
    throw new Error('it is a batch file, whose path and arguments cannot have ", %, ! or a line break');
  // A backslash before the closing quote would escape it for the program that the batch file starts.
  const inQuotes = (word: string): string => `"${word.replace(/\\+$/, '$&$&')}"`;
  const words = [inQuotes(file), ...args.map((word) => (/^[\w./:@+-]+$/.test(word) ? word : inQuotes(word)))];
  return {
    file: path.win32.join(variable('SystemRoot') || 'C:\\Windows', 'System32', 'cmd.exe'),
    args: ['/d', '/s', '/c', `"${words.join(' ')}"`],
    windowsVerbatimArguments: true,
  };
}
