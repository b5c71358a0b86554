// Every option, declared once. `adminListen` is the library's option, the flag `--admin-listen` and the variable
// `SLASHGATE_ADMIN_LISTEN`. docs/architecture.md says how to add one.
import { parseChoice } from '../base/units.js';
import type { InputOf } from '../model/inputs.js';
import { parseMaxConnections, parseMaxMemory, parseMaxRequests, parseWorkers } from './machine.js';
import * as kind from './option-kinds.js';
import { listenerOption, type Option, option } from './option-kinds.js';
import * as values from './option-values.js';

/** The algorithms with a public key. A token signed with the client's secret could have been made by any holder of it. */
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

const FILE = kind.optional('FILE', values.nonEmpty);
const IN_PROXY = { also: ['proxy'] } as const;
const IN_CHECK_AND_EXPLAIN = { also: ['check', 'explain'] } as const;
const IN_EVERY_COMMAND = { also: ['proxy', 'check', 'explain'] } as const;

const COMMON = {
  service: option(
    kind.addresses('[NS/]NAME[:PORTNAME]=URL[,URL…]'),
    'a service without a manifest; a port alone, as in web=3000, is on localhost',
    IN_CHECK_AND_EXPLAIN,
  ),
  filename: option(
    kind.repeatable('PATH', values.nonEmpty),
    'a manifest file, a folder of them, or - for standard input',
    { ...IN_CHECK_AND_EXPLAIN, short: '-f', inLibrary: 'Files are watched.' },
  ),
  cluster: option(kind.toggle(), 'follow a live Kubernetes cluster'),
  listen: listenerOption(
    kind.numeric('ADDRESS', '127.0.0.1:8080', values.listenAddress),
    'where traffic is accepted: a port on loopback, or IP:PORT; 0 picks a free port',
    { short: '-p' },
  ),
  set: option(kind.settings('[NS/]NAME:SETTING=VALUE'), "one of a service's settings", {
    ...IN_EVERY_COMMAND,
    inLibrary: "Or by service: `{ web: { 'health-path': '/healthz' } }`.",
  }),
  accessLog: option(kind.toggle(), 'log a line for each request', IN_PROXY),
  inspect: option(kind.toggle(), "capture every service's headers and bodies for the inspector", IN_PROXY),
};

const MANIFESTS = {
  namespace: option(
    kind.optional('NS', values.namespaceName),
    'for the objects of files, and the services in flags, that name none; else default',
    { ...IN_CHECK_AND_EXPLAIN, short: '-n' },
  ),
  endpoint: option(kind.addresses('[NS/]NAME[:PORT]=HOST:PORT[,…]'), "where a service's port really is", {
    ...IN_EVERY_COMMAND,
    inLibrary: "Such as `{ 'shop/web:http': '127.0.0.1:3000' }`, or the flag's text.",
  }),
  protocolFromPortNames: option(
    kind.toggle({ on: true }),
    'let a port named https, grpc, h2c or http2, with any -suffix, speak that protocol',
    IN_EVERY_COMMAND,
  ),
  allowExec: option(
    kind.toggle(),
    "run the exec probes, exec hooks and restart commands of manifest files, on the gateway's host",
    IN_CHECK_AND_EXPLAIN,
  ),
  allowProbeHost: option(kind.list('HOST', values.hostName), 'hosts that POST …/probe may name'),
  disableTraces: option(kind.toggle(), 'send no traces, whatever the OTEL_* variables say', IN_PROXY),
  disableHooks: option(
    kind.toggle(),
    'run no postStart, preStop or restart command; for all but one of several gateways',
  ),
  dnsRefreshInterval: option(kind.duration('2s'), 'how often DNS names are resolved again'),
};

const CLUSTER = {
  kubeconfig: option(FILE, "the cluster's credentials; else KUBECONFIG, ~/.kube/config, or the pod's service account"),
  context: option(kind.optional('NAME', values.nonEmpty), "the kubeconfig's context to use"),
  namespaces: option(kind.list('NS', values.namespaceName), 'the namespaces to follow, if not all'),
  via: option(
    kind.choice('direct', 'port-forward', 'apiserver', 'auto'),
    "how a cluster's pods are reached; auto is port-forward, and the API server's proxy where that cannot serve",
    { ...IN_PROXY, inProxy: { fallback: 'auto', placeholder: 'auto|port-forward|apiserver' } },
  ),
  allowEndpointCidrs: option(
    kind.list('CIDR', values.cidr),
    "where a cluster's ExternalName services and endpoints without a pod may lead",
  ),
  forwardBearerTokens: option(kind.toggle(), "pass a bearer Authorization on to a cluster's pods"),
  watchTimeout: option(
    kind.duration('30s'),
    'how often watches are renewed, and so how soon a dead one is noticed',
    IN_PROXY,
  ),
};

const HOSTS = {
  domain: option(kind.single('NAME', 'localhost', values.domainName), "the domain of the services' own hostnames", {
    also: ['proxy', 'explain'],
    inLibrary: 'A mounted gateway has none unless it is given.',
  }),
  oneLabelHostnames: option(
    kind.toggle(),
    'link to NAME--NS.DOMAIN, which one wildcard certificate covers, and not to NAME.NS.DOMAIN',
  ),
  apiClientPaths: option(
    kind.toggle({ on: true }),
    "read %2F as a slash in a one-segment path under /api/v1, as Kubernetes' official clients mean it",
    { also: ['proxy', 'explain'] },
  ),
  acceptHosts: option(
    kind.list('REGEXP', values.pattern),
    'further hosts to accept; beyond loopback it turns the host check on',
    { inLibrary: 'It does so when mounted too.' },
  ),
  hostCheck: option(
    kind.toggle(),
    'check the host beyond loopback too, and also accept IP addresses and names that public DNS cannot hold',
  ),
  externalUrl: option(kind.optional('URL', values.publicUrl), 'the public base URL, behind another proxy', {
    also: ['explain'],
  }),
  trustedProxies: option(kind.list('CIDR', values.cidr), 'peers whose X-Forwarded-* and Forwarded headers count'),
};

const ACCESS = {
  tlsCertFile: listenerOption(FILE, "the traffic listener's certificate chain, in PEM"),
  tlsPrivateKeyFile: listenerOption(FILE, 'the key of --tls-cert-file'),
  tokenAuthFile: option(FILE, "tokens for the traffic listener, in kube-apiserver's CSV format", { also: ['check'] }),
  authorizationMode: option(
    kind.optionalChoice('AlwaysAllow', 'RBAC', 'Cluster'),
    'who decides what a user may reach: nobody, the manifests, or the cluster; with sign-in, Cluster with --cluster, and else RBAC once the manifests have rules',
  ),
  allowLocalUsers: option(
    kind.list('USER', values.localUser),
    "users of this machine, by name or id or * for all, who may use a loopback port that is otherwise only yours and root's",
    IN_PROXY,
  ),
  allowUnauthenticated: listenerOption(kind.toggle(), 'let --cluster listen beyond loopback with no authentication'),
  allowCredentialsOverHttp: option(kind.toggle(), 'take tokens and sessions over plain HTTP beyond loopback too'),
};

const SIGN_IN = {
  oidcIssuerUrl: option(kind.optional('URL', values.issuerUrl), 'the OpenID Connect provider that users sign in with'),
  oidcClientId: option(
    kind.optional('ID', values.nonEmpty),
    "the gateway's client at the provider, which is the audience of ID tokens",
  ),
  oidcClientSecretFile: option(FILE, "the client's secret, unless it is a public one"),
  oidcCaFile: option(FILE, "the CA that signed the provider's certificate, in place of the system's"),
  oidcUsernameClaim: option(kind.single('CLAIM', 'sub', values.nonEmpty), 'the claim that names the user'),
  oidcUsernamePrefix: option(
    kind.optional<string, string>('PREFIX', String),
    'put before user names, or - for nothing; else ISSUER#, unless the claim is email',
  ),
  oidcGroupsClaim: option(kind.optional('CLAIM', String), "the claim that lists the user's groups"),
  oidcGroupsPrefix: option(kind.optional('PREFIX', String), 'put before group names'),
  oidcRequiredClaim: option(kind.repeatable('CLAIM=VALUE', values.nameAndValue), 'a claim that every user must have'),
  oidcEmailDomains: option(
    kind.list('DOMAIN', values.emailDomain),
    'let in only users with a verified email address at one of these domains',
  ),
  oidcSigningAlgs: option(
    kind.list('ALG', (text) => parseChoice(text, SIGNING_ALGORITHMS)),
    'the signatures to accept, if not all that have a public key',
  ),
  oidcScopes: option(
    kind.list('SCOPE', values.nonEmpty),
    'asked for beside openid; else those of email, profile, groups and offline_access that the provider lists',
  ),
  oidcAuthParam: option(
    kind.repeatable('NAME=VALUE', values.nameAndValue),
    "a further parameter for the provider's sign-in page",
  ),
  sessionStore: option(
    kind.optional('FOLDER|memory|URL', values.sessionStore),
    "where sessions are kept, if not under the user's state directory; replicas share a redis:// or rediss:// URL",
  ),
  sessionKeyFile: option(
    FILE,
    'keys that encrypt the stored sessions, one to a line; the first encrypts, and all decrypt; Redis needs them',
  ),
  sessionLifetime: option(kind.duration('12h'), 'how long a sign-in lasts at most'),
  sessionRefreshInterval: option(kind.duration('5m'), 'how often the provider is asked whether a session still holds'),
};

const ADMIN = {
  adminListen: option(
    kind.orFalse(kind.numeric('ADDRESS', '127.0.0.1:8081', values.listenAddressOrOff), 'off'),
    'where the status page, events and metrics are served, or off',
    { ...IN_PROXY, inProxy: { fallback: 'off' }, inLibrary: 'A mounted gateway has none unless it is given.' },
  ),
  adminTokenFile: option(FILE, 'tokens for the admin listener', { also: ['proxy', 'check'] }),
  adminTlsCertFile: option(FILE, "the admin listener's certificate chain, in PEM", IN_PROXY),
  adminTlsPrivateKeyFile: option(FILE, 'the key of --admin-tls-cert-file', IN_PROXY),
  adminReadOnly: option(
    kind.toggle(),
    'refuse drain, resume, probes, capture and replay on the admin listener',
    IN_PROXY,
  ),
  logLevel: option(
    kind.choice('info', 'warn', 'error'),
    'the least that is logged; the access log is written at any level',
    IN_PROXY,
  ),
};

const TIMEOUTS = {
  connectTimeout: option(kind.duration('5s'), 'time to connect to an endpoint, TLS included', {
    ...IN_PROXY,
    inProxy: { fallback: '10s' },
  }),
  firstByteTimeout: option(
    kind.durationOrZero('5m'),
    "time from the end of a request to its reply's head; 0 for no limit",
    IN_PROXY,
  ),
  headerTimeout: listenerOption(kind.duration('30s'), 'time for a client to send a request head'),
  bodyTimeout: option(
    kind.durationOrZero('60s'),
    'how long an upload of declared length may be silent; 0 for no limit',
  ),
  idleTimeout: option(kind.durationOrZero('0'), 'how long a request or tunnel may be quiet; 0 for no limit', IN_PROXY),
  halfCloseTimeout: option(kind.duration('30s'), 'how long a tunnel may be quiet once one side has finished'),
  shutdownDelay: option(kind.durationOrZero('0s'), 'how long to go on accepting at shutdown, after /readyz fails'),
  shutdownTimeout: option(kind.durationOrZero('30s'), 'how long requests and tunnels get to finish at shutdown', {
    ...IN_PROXY,
    // Ctrl-C should not wait for a client's watch, which never ends.
    inProxy: { fallback: '1s' },
  }),
};

const LIMITS = {
  workers: listenerOption(
    kind.numeric('N|auto', '1', parseWorkers),
    "processes that carry traffic; auto is one for each core, within a container's limit",
  ),
  maxHeaderSize: option(kind.size('64Ki', 1024), 'size of a request head, and of a reply head', IN_PROXY),
  maxMemory: option(
    kind.numeric('SIZE|auto', 'auto', parseMaxMemory),
    "memory of all its processes, which traffic is kept within; auto is the container's limit, or the machine's memory",
  ),
  maxConnections: listenerOption(
    kind.numeric('N|auto', 'auto', parseMaxConnections),
    'client connections, for each worker; auto is 20000, or what the limit on file descriptors allows',
    IN_PROXY,
  ),
  maxConnectionsPerClient: listenerOption(
    kind.orFalse(kind.count(0), '0'),
    'connections from one address that is no trusted proxy, for each worker; 0 for no limit',
  ),
  maxRequestsPerService: option(
    kind.numeric('N|auto', 'auto', parseMaxRequests),
    'requests in flight to one service or pod, for each worker; auto is 4096, or what the limit on file descriptors allows',
  ),
  http2MaxStreamsPerConnection: listenerOption(kind.count(250), 'open streams on one HTTP/2 connection'),
  http2MaxResetRate: listenerOption(kind.count(250), 'streams that a client may reset each second, on one connection'),
  maxProbeRate: option(kind.count(500), 'endpoints probed each second through …/probe, for each worker'),
  maxManifestSize: option(kind.size('32Mi'), 'size of one manifest file', IN_CHECK_AND_EXPLAIN),
  maxYamlAliasValues: option(
    kind.count(500_000),
    "values that one file's YAML aliases may expand to",
    IN_CHECK_AND_EXPLAIN,
  ),
};

/** The options under their headings, in the order of `--help` and the reference. */
export const GROUPS: Record<string, object> = {
  Common: COMMON,
  'Manifests and probes': MANIFESTS,
  Cluster: CLUSTER,
  'Hosts and URLs': HOSTS,
  'TLS and access': ACCESS,
  'Sign-in and sessions': SIGN_IN,
  'Admin listener and log': ADMIN,
  Timeouts: TIMEOUTS,
  'Workers and limits': LIMITS,
};

export const OPTIONS = {
  ...COMMON,
  ...MANIFESTS,
  ...CLUSTER,
  ...HOSTS,
  ...ACCESS,
  ...SIGN_IN,
  ...ADMIN,
  ...TIMEOUTS,
  ...LIMITS,
};

type Options = typeof OPTIONS;
export type OptionName = keyof Options;
export type ListenerOptionName = {
  [Name in OptionName]: Options[Name] extends { ofListener: true } ? Name : never;
}[OptionName];

/** What flags or a program may give. `undefined` is for `{ kubeconfig: process.env.X }` under `exactOptionalPropertyTypes`. */
export type FlagOptions = { [Name in keyof Options]?: InputOf<Options[Name]> | undefined };

/** The options once read, as plain data. Durations are in milliseconds, and sizes in bytes. */
export type Config = { [Name in OptionName]: ReturnType<Options[Name]['read']> };

export const OPTION_ENTRIES = Object.entries(OPTIONS) as [OptionName, Option][];

/** Whether the traffic listener asks who its callers are. */
export function hasSignIn({ tokenAuthFile, oidcIssuerUrl, authorizationMode }: Config): boolean {
  return Boolean(tokenAuthFile ?? oidcIssuerUrl) || authorizationMode === 'Cluster';
}

export function flagOf(name: string): string {
  return `--${name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}`;
}
