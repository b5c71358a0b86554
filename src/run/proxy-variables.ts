// The proxy variables: what the user's own said, and what the command gets in their place.
import { proxyFor } from '../kube/outbound-proxy.js';
import type { Variables } from './environment.js';

const LOOPBACK = ['localhost', '127.0.0.1', '::1', '127.0.0.0/8'];

/** As in curl and Python, the name in lower case comes first. */
function read(env: NodeJS.ProcessEnv, name: string): string | undefined {
  return env[name.toLowerCase()] || env[name];
}

/** Says which proxy the variables choose for a URL. @throws {ConfigError} if one is of a kind that is not known. */
export function userProxyOf(env: NodeJS.ProcessEnv): (target: URL) => URL | undefined {
  const all = read(env, 'ALL_PROXY');
  const proxies = { HTTP_PROXY: read(env, 'HTTP_PROXY') || all, HTTPS_PROXY: read(env, 'HTTPS_PROXY') || all };
  for (const scheme of ['http', 'https']) proxyFor(new URL(`${scheme}://any`), undefined, proxies);
  return (target) => proxyFor(target, undefined, { ...proxies, NO_PROXY: read(env, 'NO_PROXY') });
}

/** The user's exceptions stay, but for those that cover the cluster's `names`. The proxy at `url` applies them all itself. */
export function proxyVariablesOf(url: string, env: NodeJS.ProcessEnv, names: readonly string[]): Variables {
  const coversCluster = (entry: string): boolean =>
    names.some((name) => !proxyFor(new URL(`http://${name}`), undefined, { HTTP_PROXY: url, NO_PROXY: entry }));
  const own = (read(env, 'NO_PROXY') ?? '').split(',').map((entry) => entry.trim());
  const exceptions = [...new Set([...own.filter((entry) => entry && !coversCluster(entry)), ...LOOPBACK])].join(',');
  return new Map(
    Object.entries({ HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: exceptions }).flatMap(([name, value]) => [
      [name, value],
      [name.toLowerCase(), value],
    ]),
  );
}
