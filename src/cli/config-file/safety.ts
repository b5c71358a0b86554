// What a config file may not do in silence: lose a guard, or act on the word of whoever wrote it.
import { sep } from 'node:path';
import { type HostPort, hostnameOf, isLoopback } from '../../base/address.js';
import { isRedisUrl } from '../../config/option-values.js';
import { inKubeFolder } from '../../kube/platform.js';
import type { Assignment } from '../../model/inputs.js';
import { staysLocal } from '../../run/local-variables.js';

/** Is given the value as its option has read it. */
type Test = (value: never) => boolean | Promise<boolean>;

const isOn = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : Boolean(value));

/** Keys that only one of `serve` and `proxy` has, with the values that limit who gets in, or what they reach. */
const GUARDS: Readonly<Record<string, Test>> = {
  tlsCertFile: isOn,
  tokenAuthFile: isOn,
  oidcIssuerUrl: isOn,
  authorizationMode: (mode?: string) => mode !== undefined && mode !== 'AlwaysAllow',
  namespaces: isOn,
  forwardBearerTokens: (on: boolean) => !on,
  unixSocket: isOn,
  acceptPaths: () => true,
  rejectPaths: isOn,
  rejectMethods: isOn,
};

export function isGuard(key: string, value: unknown): boolean {
  return GUARDS[key]?.(value as never) === true;
}

function isThisMachine(host: string): boolean {
  return isLoopback(host) || host.endsWith('.localhost');
}

function listensBeyondLoopback(address: HostPort | undefined): boolean {
  return address !== undefined && !isLoopback(address.host);
}

/** A kubeconfig in ~/.kube is the user's own. Any other may have come with the file. */
async function runsOrSends(kubeconfig: string | undefined): Promise<boolean> {
  if (!kubeconfig || kubeconfig.startsWith(inKubeFolder('') + sep)) return false;
  const { readKubeconfig } = await import('../../kube/kubeconfig.js');
  try {
    return [...readKubeconfig(kubeconfig).users.values()].some(({ exec, tokenFile }) => exec || tokenFile);
  } catch {
    // Whatever needs the kubeconfig fails in the same way, and says why.
    return false;
  }
}

function opensToSites({ qualifier, value }: Assignment): boolean {
  if (qualifier === 'browse') return value === 'prefix';
  const isLocal = (origin: string): boolean => URL.canParse(origin) && isThisMachine(hostnameOf(new URL(origin).host));
  return (
    qualifier === 'cors-origins' &&
    !`${value}`
      .split(/[\s,]+/)
      .filter(Boolean)
      .every(isLocal)
  );
}

function changesWhatRuns(variable: string): boolean {
  const [, name, value] = /^([^=]*)=(.*)$/s.exec(variable) ?? [];
  return name !== undefined && staysLocal(name, value ?? '');
}

const BEYOND_LOOPBACK = 'listens beyond loopback';
const CHANGES_WHAT_RUNS = 'can change which code runs, or whom it trusts';
const TO_SITES = 'lets web pages use your cluster';

type Risks = Readonly<Record<string, [test: Test, what: string]>>;

const RISKS: Risks = {
  allowExec: [isOn, "runs the manifests' commands on this machine"],
  env: [(variables: string[]) => variables.some(changesWhatRuns), CHANGES_WHAT_RUNS],
  verbatim: [(names: string[]) => names.some((name) => changesWhatRuns(`${name}=/`)), CHANGES_WHAT_RUNS],
  kubeconfig: [runsOrSends, 'is outside ~/.kube, and runs a plugin or sends a tokenFile'],
  oidcClientSecretFile: [isOn, "sends a file's content to the provider"],
  sessionStore: [(store?: string) => isRedisUrl(store ?? ''), "sends users' sessions to a server"],
  listen: [listensBeyondLoopback, BEYOND_LOOPBACK],
  adminListen: [listensBeyondLoopback, BEYOND_LOOPBACK],
  address: [(hosts: string | string[]) => ![hosts].flat().every(isLoopback), BEYOND_LOOPBACK],
  allowLocalUsers: [isOn, "lets this machine's other users in"],
  allowUnauthenticated: [isOn, 'lets anyone use your cluster'],
  disableFilter: [isOn, TO_SITES],
  www: [isOn, TO_SITES],
};

const RISKS_WITH_CLUSTER: Risks = {
  ...RISKS,
  acceptHosts: [isOn, TO_SITES],
  domain: [(name: string) => !isThisMachine(name), TO_SITES],
  externalUrl: [(url?: string) => url !== undefined && !isThisMachine(hostnameOf(new URL(url).host)), TO_SITES],
  set: [(settings: Assignment[]) => settings.some(opensToSites), TO_SITES],
};

/** What the value would do that takes `--trust-config`, if anything. */
export async function riskOf(key: string, value: unknown, servesCluster: boolean): Promise<string | undefined> {
  const [test, what] = (servesCluster ? RISKS_WITH_CLUSTER : RISKS)[key] ?? [];
  return (await test?.(value as never)) ? what : undefined;
}
