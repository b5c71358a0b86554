import { isDnsName } from '../base/address.js';
import { quoted } from '../base/text.js';
import { ConfigError, located } from '../model/errors.js';
import { partsOf, type Texts } from '../model/inputs.js';
import { CLUSTER_DOMAIN } from '../url/cluster-names.js';
import { VALID_BASE } from '../url/hostname.js';
import { durationOrZero, type Option, option, optional, single, toggle } from './option-kinds.js';
import { flagOf } from './options.js';
import { TEXTS } from './shapes.js';

const DEFAULT_PORT = 8001;

/** kubectl's patterns are Go's. These are the parts of that syntax that JavaScript writes in another way. */
function goPattern(text: string): RegExp {
  // JavaScript accepts these parts of Go's syntax too, but gives them another meaning.
  const [foreign] = /\[:\^?\w+:\]|(?<!\[)\[\^?\]|\\(?:[QpPCa]|x\{)/.exec(text.replace(/\\\W/g, '.')) ?? [];
  if (foreign) throw new Error(`${quoted(text)} has ${foreign}, which is not supported; write the characters out`);
  const [start = '', flags = ''] = /^\(\?([ims]+)\)/.exec(text) ?? [];
  const others: Record<string, string> = { '\\A': '^', '\\z': '$', '(?P<': '(?<' };
  const source = text.slice(start.length).replace(/\\.|\(\?P</g, (part) => others[part] ?? part);
  // A line break in a decoded path must not hide what follows it.
  return new RegExp(source, [...new Set(`${flags}s`)].join(''));
}

function patterns(fallback: string, description: string): Option<Texts, RegExp[]> {
  const read = (input: Texts = fallback): RegExp[] => (input === '' ? [] : partsOf(input, ',').map(goPattern));
  return option({ placeholder: 'REGEXP[,REGEXP…]', fallback, shape: TEXTS, read }, description);
}

function prefix(text: string): string {
  const path = text.replace(/\/$/, '');
  if (!VALID_BASE.test(path)) throw new Error(`${quoted(text)} is not a path such as /k8s/`);
  return `${path}/`;
}

function portNumber(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65535) throw new Error(`${quoted(text)} is not a port from 0 to 65535`);
  return Number(text);
}

function clusterDomain(text: string): string {
  if (!isDnsName(text)) throw new Error(`${quoted(text)} is not a domain`);
  return text.toLowerCase().replace(/\.$/, '');
}

const withoutBrackets = (text: string): string => text.replace(/^\[(.*)\]$/, '$1');
const unlessEmpty = (text: string): string | undefined => text || undefined;

/** The flags of `kubectl proxy` with its defaults, and the forward proxy's one. */
export const KUBECTL_OPTIONS = {
  port: option(single('PORT', `${DEFAULT_PORT}`, portNumber), 'where to listen; 0 picks a free port', { short: '-p' }),
  address: option(single('ADDRESS', '127.0.0.1', withoutBrackets), 'the IP address to listen on'),
  unixSocket: option(optional('PATH', unlessEmpty), 'listen on a Unix socket instead', { short: '-u' }),
  apiPrefix: option(single('PREFIX', '/', prefix), 'the path under which the API is served'),
  appendServerPath: option(toggle(), "put the path of the kubeconfig's server before each request to the API"),
  www: option(optional('FOLDER', unlessEmpty), 'also serve the files of this folder', { short: '-w' }),
  wwwPrefix: option(single('PREFIX', '/static/', prefix), 'the path under which they are served', { short: '-P' }),
  acceptHosts: patterns('^localhost$,^127\\.0\\.0\\.1$,^\\[::1\\]$', "hosts to accept, beside services' own"),
  acceptPaths: patterns('^.*', 'paths to accept'),
  rejectPaths: patterns('^/api/.*/pods/.*/exec,^/api/.*/pods/.*/attach', 'paths to reject, even if accepted'),
  rejectMethods: patterns('^$', 'methods to reject, such as POST,PUT,PATCH'),
  disableFilter: option(
    toggle(),
    'check no host, path, method or origin. Any site that you visit can then use your credentials',
  ),
  clusterDomain: option(single('DOMAIN', CLUSTER_DOMAIN, clusterDomain), "the domain of the cluster's names"),
  keepalive: option(durationOrZero('0s'), 'the period of TCP keep-alive toward the API server; 0 is the usual one'),
};

type Options = typeof KUBECTL_OPTIONS;
export type KubectlConfig = { [Name in keyof Options]: ReturnType<Options[Name]['read']> };

/** @throws {ConfigError} naming the first flag that is wrong. */
export function readKubectlOptions(given: Record<string, unknown>): KubectlConfig {
  const entries = (Object.entries(KUBECTL_OPTIONS) as [string, Option][]).map(([name, { read }]) => [
    name,
    located(flagOf(name), () => read(given[name])),
  ]);
  const config = Object.fromEntries(entries) as KubectlConfig;
  if (config.unixSocket && config.port !== DEFAULT_PORT)
    throw new ConfigError('cannot set --unix-socket and --port at the same time');
  if (config.www && config.wwwPrefix === config.apiPrefix)
    throw new ConfigError(`--www-prefix and --api-prefix are both ${config.apiPrefix}; change one`);
  return config;
}
