import type { HostPort } from '../base/address.js';
import { parseChoice, parseCount } from '../base/units.js';
import { usableCores } from './cores.js';
import { defaultMaxConnections, defaultMaxRequests } from './descriptors.js';
import { parseMaxMemory } from './memory.js';
import {
  addressesAfter,
  byName,
  choice,
  cidr,
  commaSeparated,
  count,
  domainName,
  duration,
  durationOrZero,
  emailDomain,
  hostName,
  issuerUrl,
  listenAddress,
  localUser,
  nameAndValue,
  namespaceName,
  nonEmpty,
  type Option,
  optional,
  orOff,
  parseWorkers,
  pattern,
  publicUrl,
  repeatable,
  sessionStore,
  single,
  size,
  spellSettings,
  toggle,
} from './option-kinds.js';
import type { FlagOptions } from './option-types.js';

const whole = (text: string): string[] => [nonEmpty(text)];

const AUTHORIZATION_MODES = ['AlwaysAllow', 'RBAC', 'Cluster'] as const;

/** Those with a public key. A token signed with the client's secret could have been made by any holder of that. */
export const SIGNING_ALGORITHMS = [
  'RS256',
  'RS384',
  'RS512',
  'PS256',
  'PS384',
  'PS512',
  'ES256',
  'ES384',
  'ES512',
  'EdDSA',
];

/** Every option, in the order of `--help`. `adminListen` is the flag `--admin-listen`, and `SLASHGATE_ADMIN_LISTEN`. */
export const OPTIONS = {
  filename: repeatable('PATH', whole, 'a manifest file, a folder of them, or - for standard input'),
  namespace: optional('NS', namespaceName, 'for the objects of files, and the services in flags, that name none'),
  endpoint: byName('[NS/]NAME[:PORT]=HOST:PORT[,…]', addressesAfter('localhost:'), "where a service's port really is"),
  service: byName(
    '[NS/]NAME[:PORTNAME]=URL[,URL…]',
    addressesAfter('http://localhost:'),
    'a service without a manifest',
  ),
  set: byName('[NS/]NAME:SETTING=VALUE', spellSettings, "one of a service's settings"),
  protocolFromPortNames: toggle('let a port named https, grpc, h2c or http2, with any -suffix, speak that protocol', {
    on: true,
  }),

  cluster: toggle('follow a live Kubernetes cluster'),
  kubeconfig: optional(
    'FILE',
    nonEmpty,
    "the cluster's credentials; else KUBECONFIG, ~/.kube/config, or the pod's service account",
  ),
  context: optional('NAME', nonEmpty, "the kubeconfig's context to use"),
  namespaces: repeatable('NS[,NS…]', commaSeparated(namespaceName), 'the namespaces to follow, if not all'),
  via: choice(
    ['direct', 'port-forward', 'apiserver', 'auto'],
    "how a cluster's pods are reached; auto is port-forward, and the API server's proxy where that cannot serve",
  ),
  allowEndpointCidrs: repeatable(
    'CIDR[,CIDR…]',
    commaSeparated(cidr),
    "where a cluster's ExternalName services and endpoints without a pod may lead",
  ),
  forwardBearerTokens: toggle("pass a bearer Authorization on to a cluster's pods"),
  allowUnauthenticated: toggle('let --cluster listen beyond loopback with no authentication'),
  allowLocalUsers: repeatable(
    'USER[,USER…]',
    commaSeparated(localUser),
    "users of this machine, by name or id or * for all, who may use a loopback port that is otherwise only yours and root's",
  ),
  watchTimeout: duration('30s', 'how often watches are renewed, and so how soon a dead one is noticed'),

  listen: single<HostPort, string | number>('ADDRESS', '127.0.0.1:8080', listenAddress, 'where traffic is accepted'),
  adminListen: orOff(
    single<HostPort | undefined, string | number>(
      'ADDRESS',
      '127.0.0.1:8081',
      (text) => (text === 'off' ? undefined : listenAddress(text)),
      'where the status page, events and metrics are served, or off',
    ),
    'off',
  ),
  workers: single<number, string | number>(
    'N|auto',
    '1',
    (text) => (text === 'auto' ? usableCores() : parseWorkers(text)),
    "processes that carry traffic; auto is one for each core, within a container's limit",
  ),
  accessLog: toggle('log a line for each request'),
  logLevel: choice(['info', 'warn', 'error'], 'the least that is logged; the access log is written at any level'),
  domain: single('NAME', 'localhost', domainName, "the domain of the services' own hostnames"),
  oneLabelHostnames: toggle(
    'link to NAME--NS.DOMAIN, which one wildcard certificate covers, and not to NAME.NS.DOMAIN',
  ),
  apiClientPaths: toggle(
    "read %2F as a slash in a one-segment path under /api/v1, as Kubernetes' official clients mean it",
    { on: true },
  ),
  acceptHosts: repeatable(
    'REGEXP[,REGEXP…]',
    commaSeparated(pattern),
    'further hosts to accept; beyond loopback it turns the host check on',
  ),
  hostCheck: toggle(
    'check the host beyond loopback too, and also accept IP addresses and names that public DNS cannot hold',
  ),
  externalUrl: optional('URL', publicUrl, 'the public base URL, behind another proxy'),
  trustedProxies: repeatable(
    'CIDR[,CIDR…]',
    commaSeparated(cidr),
    'peers whose X-Forwarded-* and Forwarded headers count',
  ),

  tlsCertFile: optional('FILE', nonEmpty, "the traffic listener's certificate chain, in PEM"),
  tlsPrivateKeyFile: optional('FILE', nonEmpty, 'its private key'),
  tokenAuthFile: optional('FILE', nonEmpty, "tokens for the traffic listener, in kube-apiserver's CSV format"),
  authorizationMode: optional(
    AUTHORIZATION_MODES.join('|'),
    (text) => parseChoice(text, AUTHORIZATION_MODES),
    'who decides what a user may reach: nobody, the manifests, or the cluster; with sign-in, Cluster with --cluster, and else RBAC once the manifests have rules',
  ),
  oidcIssuerUrl: optional('URL', issuerUrl, 'the OpenID Connect provider that users sign in with'),
  oidcClientId: optional('ID', nonEmpty, "the gateway's client there, which is the audience of ID tokens"),
  oidcClientSecretFile: optional('FILE', nonEmpty, "that client's secret, unless it is a public one"),
  oidcCaFile: optional('FILE', nonEmpty, "the CA that signed the provider's certificate, in place of the system's"),
  oidcUsernameClaim: single('CLAIM', 'sub', nonEmpty, 'the claim that names the user'),
  oidcUsernamePrefix: optional(
    'PREFIX',
    String,
    'put before user names, or - for nothing; else ISSUER#, unless the claim is email',
  ),
  oidcGroupsClaim: optional('CLAIM', String, "the claim that lists the user's groups"),
  oidcGroupsPrefix: optional('PREFIX', String, 'put before group names'),
  oidcRequiredClaim: repeatable('CLAIM=VALUE', nameAndValue, 'a claim that every user must have'),
  oidcEmailDomains: repeatable(
    'DOMAIN[,DOMAIN…]',
    commaSeparated(emailDomain),
    'let in only users with a verified email address at one of these',
  ),
  oidcSigningAlgs: repeatable(
    'ALG[,ALG…]',
    commaSeparated((text) => parseChoice(text, SIGNING_ALGORITHMS)),
    'the signatures to accept, if not all that have a public key',
  ),
  oidcScopes: repeatable(
    'SCOPE[,SCOPE…]',
    commaSeparated(nonEmpty),
    'asked for beside openid; else those of email, profile, groups and offline_access that the provider lists',
  ),
  oidcAuthParam: repeatable('NAME=VALUE', nameAndValue, "a further parameter for the provider's sign-in page"),
  sessionStore: optional(
    'FOLDER|memory|URL',
    sessionStore,
    "where sessions are kept, if not under the user's state directory; replicas share a redis:// or rediss:// URL",
  ),
  sessionKeyFile: optional(
    'FILE',
    nonEmpty,
    'keys that encrypt the stored sessions, one to a line; the first encrypts, and all decrypt',
  ),
  sessionLifetime: duration('12h', 'how long a sign-in lasts at most'),
  sessionRefreshInterval: duration('5m', 'how often the provider is asked whether a session still holds'),
  allowCredentialsOverHttp: toggle('take tokens and sessions over plain HTTP beyond loopback too'),
  adminTokenFile: optional('FILE', nonEmpty, 'tokens for the admin listener'),
  adminTlsCertFile: optional('FILE', nonEmpty, "the admin listener's certificate chain, in PEM"),
  adminTlsPrivateKeyFile: optional('FILE', nonEmpty, 'its private key'),
  adminReadOnly: toggle('refuse drain, resume and probes on the admin listener'),

  allowExec: toggle("run the exec probes, exec hooks and restart commands of manifest files, on the gateway's host"),
  allowProbeHost: repeatable('HOST[,HOST…]', commaSeparated(hostName), 'hosts that POST …/probe may name'),
  disableHooks: toggle('run no postStart, preStop or restart command; for all but one of several gateways'),

  connectTimeout: duration('5s', 'time to connect to an endpoint, TLS included'),
  firstByteTimeout: durationOrZero('5m', "time from the end of a request to its reply's head; 0 for no limit"),
  headerTimeout: duration('30s', 'time for a client to send a request head'),
  bodyTimeout: durationOrZero('60s', 'how long an upload of declared length may be silent; 0 for no limit'),
  idleTimeout: durationOrZero('0', 'how long a request or tunnel may be quiet; 0 for no limit'),
  halfCloseTimeout: duration('30s', 'how long a tunnel may be quiet once one side has finished'),
  shutdownDelay: durationOrZero('0s', 'how long to go on accepting after /readyz fails'),
  shutdownTimeout: durationOrZero('30s', 'how long requests and tunnels then get to finish'),
  dnsRefreshInterval: duration('2s', 'how often DNS names are resolved again'),
  maxHeaderSize: size('64Ki', 'size of a request head, and of a reply head', 1024),
  maxMemory: single<number, string | number>(
    'SIZE|auto',
    'auto',
    parseMaxMemory,
    "memory of all its processes, which traffic is kept within; auto is the container's limit, or the machine's memory",
  ),
  maxConnections: single<number, string | number>(
    'N|auto',
    'auto',
    (text) => (text === 'auto' ? defaultMaxConnections() : parseCount(text)),
    'client connections, for each worker; auto is 20000, or what the limit on file descriptors allows',
  ),
  maxConnectionsPerClient: orOff(
    count(0, 'connections from one address that is no trusted proxy, for each worker; 0 for no limit', { zero: true }),
    0,
  ),
  maxRequestsPerService: single<number, string | number>(
    'N|auto',
    'auto',
    (text) => (text === 'auto' ? defaultMaxRequests() : parseCount(text)),
    'requests in flight to one service or pod, for each worker; auto is 4096, or what the limit on file descriptors allows',
  ),
  http2MaxStreamsPerConnection: count(250, 'open streams on one HTTP/2 connection'),
  http2MaxResetRate: count(250, 'streams that a client may reset each second, on one connection'),
  maxProbeRate: count(500, 'endpoints probed each second through …/probe, for each worker'),
  maxManifestSize: size('32Mi', 'size of one manifest file'),
  maxYamlAliasValues: count(500_000, "values that one file's YAML aliases may expand to"),
} satisfies { [Name in keyof FlagOptions]-?: Option<Exclude<FlagOptions[Name], undefined>, unknown> };

type Options = typeof OPTIONS;
export type OptionName = keyof Options;

/** The options once read, as plain data. Durations are in milliseconds, and sizes in bytes. */
export type Config = { [Name in OptionName]: ReturnType<Options[Name]['read']> };

export const OPTION_ENTRIES = Object.entries(OPTIONS) as [OptionName, Option<unknown, unknown>][];

/** Whether the traffic listener asks who its callers are. */
export function hasSignIn({ tokenAuthFile, oidcIssuerUrl, authorizationMode }: Config): boolean {
  return Boolean(tokenAuthFile ?? oidcIssuerUrl) || authorizationMode === 'Cluster';
}

export function flagOf(name: string): string {
  return `--${name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}`;
}
