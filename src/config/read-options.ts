import { isLoopback, joinHostPort } from '../base/address.js';
import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { isRedisUrl } from './option-values.js';
import { type Config, type FlagOptions, flagOf, hasSignIn, OPTION_ENTRIES, OPTIONS } from './options.js';

function* oidcProblems(config: Config, given: FlagOptions): Generator<string> {
  if (!config.oidcIssuerUrl) {
    const stray = OPTION_ENTRIES.find(([name]) => name.startsWith('oidc') && (given[name] ?? false) !== false)?.[0];
    if (stray) yield `${flagOf(stray)} needs --oidc-issuer-url`;
    return;
  }
  if (!config.oidcClientId) yield '--oidc-issuer-url needs --oidc-client-id';
}

function* problemsTogether(config: Config, hasForwards: boolean): Generator<string> {
  const { adminListen, authorizationMode: mode, cluster, tokenAuthFile } = config;
  if (!cluster) {
    const ofForwardsToo = hasForwards ? [] : (['kubeconfig', 'context'] as const);
    for (const name of [...ofForwardsToo, 'namespaces', 'allowEndpointCidrs'] as const)
      if (config[name]?.length) yield `${flagOf(name)} needs --cluster`;
    if (config.via !== 'direct') yield `--via ${config.via} needs --cluster`;
    if (mode === 'Cluster') yield '--authorization-mode Cluster needs --cluster';
  }
  if (mode === 'RBAC' && !tokenAuthFile && !config.oidcIssuerUrl)
    yield '--authorization-mode RBAC needs --token-auth-file or --oidc-issuer-url, which name the users';
  if (isRedisUrl(config.sessionStore ?? '') && !config.sessionKeyFile)
    yield '--session-store with Redis needs --session-key-file; make one with "openssl rand -base64 32 > session.key"';
  if (!config.tlsCertFile !== !config.tlsPrivateKeyFile) yield '--tls-cert-file and --tls-private-key-file go together';
  if (!config.adminTlsCertFile !== !config.adminTlsPrivateKeyFile)
    yield '--admin-tls-cert-file and --admin-tls-private-key-file go together';
  if (cluster && !isLoopback(config.listen.host) && !hasSignIn(config) && !config.allowUnauthenticated)
    yield '--cluster beyond loopback would open every service to anyone; add --authorization-mode Cluster, --oidc-issuer-url, --token-auth-file or --allow-unauthenticated';
  if (config.allowLocalUsers.length > 0 && !cluster && !hasSignIn(config) && !hasForwards)
    yield '--allow-local-users would keep nobody out: without --cluster or sign-in, every user of this machine may connect';
  if (adminListen && !isLoopback(adminListen.host) && !config.adminTokenFile && !config.adminReadOnly) {
    const address = joinHostPort(adminListen.host, adminListen.port);
    yield `--admin-listen ${address} is beyond loopback, where anyone could drain pods; add --admin-token-file or --admin-read-only`;
  }
}

/** Undefined leaves the mode to the manifests, which turn RBAC on with their first rule. */
function defaultMode(config: Config): Config['authorizationMode'] {
  if (!hasSignIn(config)) return 'AlwaysAllow';
  return config.cluster ? 'Cluster' : undefined;
}

/** Reads every option, and goes on after a wrong one, which then has its default in `config`. */
export function tryOptions(given: FlagOptions, hasForwards = false): { config: Config; problems: string[] } {
  const problems = Object.keys(given)
    .filter((name) => !Object.hasOwn(OPTIONS, name))
    .map((name) => `unknown option ${quoted(name)}; options are the flags of "slashgate serve" in camel case`);
  const wrong: string[] = [];
  const entries = OPTION_ENTRIES.map(([name, option]) => {
    try {
      return [name, option.read(given[name] ?? undefined)];
    } catch (error) {
      wrong.push(flagOf(name));
      problems.push(`${flagOf(name)}: ${messageOf(error)}`);
      return [name, option.read(undefined)];
    }
  });
  const config = Object.fromEntries(entries) as Config;
  config.authorizationMode ??= defaultMode(config);
  for (const problem of [...oidcProblems(config, given), ...problemsTogether(config, hasForwards)]) {
    // A wrong option would otherwise be called missing as well.
    if (!problem.match(/--[a-z-]+/g)?.some((flag) => wrong.includes(flag))) problems.push(problem);
  }
  return { config, problems };
}
