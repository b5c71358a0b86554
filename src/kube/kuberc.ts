// kubectl's file of preferences. Only its policy on credential plugins is read: a kubeconfig may come from anyone.
import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { decodeText } from '../base/decode-text.js';
import { codeOf } from '../base/errors.js';
import { spellerOf } from '../base/near-miss.js';
import { quoted } from '../base/text.js';
import { ConfigError, located } from '../model/errors.js';
import { findProgram, inKubeFolder, type Platform, pathsOf, THIS_PLATFORM } from './platform.js';
import { parseYaml } from './yaml.js';

export interface PluginPolicy {
  file: string;
  /** The commands that may run. With `DenyAll` there are none. */
  allowed: string[];
}

const VERSIONS = ['kubectl.config.k8s.io/v1beta1', 'kubectl.config.k8s.io/v1alpha1'];
const text = z.string().nullish();
const POLICY = z.object({
  credentialPluginPolicy: z
    .enum(['', 'AllowAll', 'DenyAll', 'Allowlist'], 'expected AllowAll, DenyAll or Allowlist')
    .nullish(),
  // kubectl 1.35 has `name`, and later ones `command` too.
  credentialPluginAllowlist: z.array(z.object({ name: text, command: text })).nullish(),
});
const spellField = spellerOf(Object.keys(POLICY.shape));

/** The first document that is a Preference, as in kubectl. */
function preferenceIn(bytes: Uint8Array): object {
  const { documents, problems } = parseYaml(decodeText(bytes));
  if (problems[0]) throw new Error(`line ${problems[0].line} ${problems[0].discreetMessage}`);
  const values = documents.flatMap((document) => document.toJS() ?? []);
  const preference = values.find(({ kind, apiVersion }) => kind === 'Preference' && VERSIONS.includes(apiVersion));
  if (!preference && values.length > 0) throw new Error(`it needs kind: Preference and apiVersion: ${VERSIONS[0]}`);
  return preference ?? {};
}

/** Undefined if every plugin may run. */
function allowedBy(preference: object, platform: Platform): string[] | undefined {
  for (const field of Object.keys(preference)) {
    const meant = spellField(field);
    if (meant && meant !== field) throw new Error(`${quoted(field)} must be spelt ${meant}`);
  }
  const { data, error } = POLICY.safeParse(preference);
  if (!data) throw new Error(error.issues.map(({ path, message }) => `${path.join('.')}: ${message}`)[0]);
  const { credentialPluginPolicy: policy, credentialPluginAllowlist: list } = data;
  if (policy !== 'Allowlist') {
    if (list) throw new Error('credentialPluginAllowlist needs credentialPluginPolicy: Allowlist');
    return policy === 'DenyAll' ? [] : undefined;
  }
  if (!list?.length) throw new Error('credentialPluginAllowlist has no entry; to allow no plugin, use DenyAll');
  return list.map(({ name, command }, i) => {
    const [place, given] = [`credentialPluginAllowlist.${i}`, command || name];
    if (!given || (name && name !== given)) throw new Error(`${place}: needs one command`);
    const plain = pathsOf(platform).normalize(given);
    if (plain !== given) throw new Error(`${place}: write ${quoted(given)} as ${quoted(plain)}`);
    return given;
  });
}

/**
 * Reads `explicit`, or else KUBERC, or else ~/.kube/kuberc. Undefined if every plugin may run.
 * kubectl passes over a broken ~/.kube/kuberc and runs any plugin. Here it is an error, since it may be meant to forbid one.
 */
export function readPluginPolicy(explicit: string | undefined, platform = THIS_PLATFORM): PluginPolicy | undefined {
  const variable = platform.variable('KUBERC');
  if (variable === 'off' && explicit) throw new ConfigError('both --kuberc and KUBERC=off are given; remove one');
  if (variable === 'off' || platform.variable('KUBECTL_KUBERC')?.toLowerCase() === 'false') return undefined;
  const file = explicit || variable || inKubeFolder('kuberc', platform);
  const allowed = located(`${explicit ? '--kuberc' : 'kuberc'} ${quoted(file)}`, () => {
    try {
      return allowedBy(preferenceIn(readFileSync(file)), platform);
    } catch (error) {
      if (!explicit && !variable && ['ENOENT', 'ENOTDIR'].includes(codeOf(error))) return undefined;
      throw error;
    }
  });
  return allowed && { file, allowed };
}

/**
 * The file to run for a plugin's command, or undefined if it is not installed. An entry allows the command that is spelt
 * as it is, and the file that it leads to. Links are not followed. @throws if the policy forbids it.
 */
export function allowedProgram(command: string, policy?: PluginPolicy, platform = THIS_PLATFORM): string | undefined {
  if (policy?.allowed.length === 0) throw new Error(`${policy.file} has credentialPluginPolicy: DenyAll`);
  const file = findProgram(command, platform);
  if (!policy || !file) return file;
  const leadsToIt = (entry: string): boolean => {
    try {
      return entry === command || findProgram(entry, platform) === file;
    } catch {
      return false;
    }
  };
  if (policy.allowed.some(leadsToIt)) return file;
  throw new Error(`${quoted(file)} is not in the credentialPluginAllowlist of ${policy.file}`);
}
