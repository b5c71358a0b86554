import type { User } from '../model/identity.js';
import { isProxyClaim } from '../model/own-headers.js';
import { fixedHost, type Settings } from '../model/settings.js';
import { withEdits } from '../policy/header-edits.js';
import { editHeader, isNamed, type RawHeaders, withoutHeaders } from '../wire/headers.js';
import { onlyCookies } from './cookies.js';
import { identityHeaders } from './request-headers.js';

/** The headers of a caller's probe, under the rules of the service's traffic. Like a manifest's, they are text and not bytes. */
export function probeHeaders(given: RawHeaders, settings: Settings, user: User | undefined): RawHeaders {
  const host = fixedHost(settings);
  const setsHost = (settings.host ?? 'client') !== 'client';
  const headers = withoutHeaders(given, (name) => isProxyClaim(name) || (setsHost && isNamed(name, 'host')));
  editHeader(headers, 'cookie', (cookie) => onlyCookies(cookie, settings['forward-cookies']));
  const asText = (bytes: string): string => Buffer.from(bytes, 'latin1').toString();
  const edits = settings['request-headers'];
  return [
    ...withEdits(headers, edits && { ...edits, added: edits.added.map(asText) }),
    ...(user && settings['identity-headers'] ? identityHeaders(user).map(asText) : []),
    ...(host ? ['Host', host] : []),
  ];
}
