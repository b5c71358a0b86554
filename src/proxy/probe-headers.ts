import type { User } from '../model/identity.js';
import { isProxyClaim } from '../model/own-headers.js';
import { fixedHost, type Settings } from '../model/settings.js';
import { withoutEdited } from '../policy/header-edits.js';
import { editHeader, isNamed, type RawHeaders, withoutHeaders } from '../wire/headers.js';
import { onlyCookies } from './cookies.js';
import { identityHeaders } from './request-headers.js';

/** What is left of the headers that a caller gives for a probe, under the rules of the service's traffic. */
export function callersHeaders(given: RawHeaders, settings: Settings): RawHeaders {
  const setsHost = (settings.host ?? 'client') !== 'client';
  // Probes often say that they came by TLS, so that an app does not redirect them.
  const allowed = ['x-forwarded-proto', ...(settings['forward-headers'] ?? [])];
  const isClaim = (name: string): boolean => isProxyClaim(name) && !allowed.includes(name.toLowerCase());
  const headers = withoutHeaders(given, (name) => isClaim(name) || (setsHost && isNamed(name, 'host')));
  editHeader(headers, 'cookie', (cookie) => onlyCookies(cookie, settings['forward-cookies']));
  return withoutEdited(headers, settings['request-headers']);
}

/** The headers that a service's settings add. Like those of a manifest's probe, they are text and not bytes. */
export function servicesHeaders(settings: Settings, user: User | undefined): RawHeaders {
  const host = fixedHost(settings);
  return [
    ...(settings['request-headers']?.added ?? []),
    ...(user && settings['identity-headers'] ? identityHeaders(user) : []),
    ...(host ? ['Host', host] : []),
  ].map((bytes) => Buffer.from(bytes, 'latin1').toString());
}
