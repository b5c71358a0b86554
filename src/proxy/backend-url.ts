// What a backend is asked for: the URL of the request, and the second one that WebDAV sends in a header.
import type { Route, Target } from '../model/route.js';
import type { Settings } from '../model/settings.js';
import { belowPrefix } from '../url/map-back.js';
import { escapeHighBytes, normalizeTarget } from '../url/normalize.js';
import { schemeOf } from './backend-protocol.js';
import type { ProxyContext } from './context.js';

export function targetFor({ prefix, rest }: Pick<Route, 'prefix' | 'rest'>, base: string, settings: Settings): Target {
  // Normalized before the prefix goes back on, so that `..` cannot climb out of it.
  const target = normalizeTarget(rest);
  return settings['keep-prefix'] ? normalizeTarget(base + prefix + target) : target;
}

/** Empty if each endpoint is to get its own. */
export function hostFor({ client, destination, familiarHost }: ProxyContext): string {
  const { host = familiarHost ?? 'client' } = destination.owner.settings;
  return host === 'client' ? client.host : host === 'backend' ? '' : host;
}

/** `Destination`. Servers refuse one whose scheme or host is not that of the request as they see it. */
export function mapDestination(value: string, context: ProxyContext): string {
  const { client, route, origin, destination } = context;
  const { settings } = destination.owner;
  // A client may come by the public URL, or straight to the gateway.
  const rest =
    belowPrefix(value, { prefix: origin.base + route.prefix, host: origin.host }) ??
    belowPrefix(value, { prefix: route.prefix, host: client.host });
  if (rest === undefined || settings.rewrite === 'none') return value;
  const target = targetFor({ prefix: route.prefix, rest: escapeHighBytes(rest) }, origin.base, settings);
  const host = value.startsWith('/') ? '' : hostFor(context);
  return host ? `${schemeOf(context)}://${host}${target}` : target;
}
