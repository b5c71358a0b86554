import { headerValue, isNamed, NameSet, type RawHeaders, tokensOf, withoutHeaders } from './headers.js';

/** https://www.rfc-editor.org/rfc/rfc9110#section-7.6.1, and the proxy credentials of §11.7. */
const HOP_BY_HOP = [
  'connection',
  'keep-alive',
  'proxy-connection',
  'proxy-authenticate',
  'proxy-authentication-info',
  'proxy-authorization',
  'te',
  'transfer-encoding',
  'upgrade',
  'http2-settings',
];

const hopByHop = new NameSet(HOP_BY_HOP);

/** A copy without the headers that belong to one connection, those named in `Connection` included. */
export function endToEnd(headers: RawHeaders): RawHeaders {
  const kept: RawHeaders = [];
  let named: string | undefined;
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i] as string;
    const value = headers[i + 1] as string;
    const found = hopByHop.find(name);
    if (found === undefined) kept.push(name, value);
    else if (found === 'connection' && !isNamed(value, 'keep-alive')) named = `${named ?? ''},${value}`;
  }
  if (named === undefined) return kept;
  const unwanted = new Set(tokensOf(named));
  // The body is framed by this one whatever `Connection` says.
  unwanted.delete('content-length');
  return withoutHeaders(kept, (name) => unwanted.has(name.toLowerCase()));
}

/** The same for trailers. The `Connection` of their message's `head` counts, and a length means nothing in them. */
export function endToEndTrailers(trailers: RawHeaders, head: RawHeaders): RawHeaders {
  const kept = endToEnd(['Connection', headerValue(head, 'connection') ?? '', ...trailers]);
  return withoutHeaders(kept, (name) => isNamed(name, 'content-length'));
}

/** Whether a 101's `Upgrade` names only what was offered. A version may be left out on either side. */
export function wasOffered(chosen: string | undefined, offered: string): boolean {
  const withoutVersion = (protocol: string): string => protocol.split('/', 1)[0] as string;
  const offers = new Set(tokensOf(offered));
  const names = new Set([...offers].map(withoutVersion));
  const choices = tokensOf(chosen);
  const isOffered = (choice: string): boolean =>
    offers.has(choice) || offers.has(withoutVersion(choice)) || names.has(choice);
  return choices.length > 0 && choices.every(isOffered);
}

/** The protocols of an `Upgrade` that may be tunnelled. Never `h2c`: that would carry requests past routing and access. */
export function tunnellable(offered: string): string | undefined {
  const offers = offered.split(',').map((offer) => offer.trim());
  return offers.filter((offer) => offer && !/^(h2c?|http)(\/|$)/i.test(offer)).join(', ') || undefined;
}
