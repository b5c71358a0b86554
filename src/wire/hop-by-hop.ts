import { isNamed, type RawHeaders, tokensOf } from './headers.js';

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

/** Finds a header's name in a fixed set. Most names are ruled out by length and first letter, without lower-casing. */
export class NameSet {
  readonly #names: ReadonlySet<string>;
  /** For each length, a bit for each first letter. */
  readonly #initials = new Int32Array(32);

  constructor(lowerCaseNames: readonly string[]) {
    this.#names = new Set(lowerCaseNames);
    for (const name of lowerCaseNames) (this.#initials[name.length & 31] as number) |= 1 << (name.charCodeAt(0) & 31);
  }

  /** The name in lower case if it is in the set. */
  find(name: string): string | undefined {
    if (((this.#initials[name.length & 31] as number) & (1 << (name.charCodeAt(0) & 31))) === 0) return undefined;
    const lower = name.toLowerCase();
    return this.#names.has(lower) ? lower : undefined;
  }
}

const hopByHop = new NameSet(HOP_BY_HOP);

/** A copy without the headers that belong to one connection, those named in `Connection` included. */
export function endToEnd(headers: RawHeaders): RawHeaders {
  const kept: RawHeaders = [];
  let named: string[] | undefined;
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i] as string;
    const value = headers[i + 1] as string;
    const found = hopByHop.find(name);
    if (found === undefined) kept.push(name, value);
    else if (found === 'connection' && !isNamed(value, 'keep-alive')) named = tokensOf(value).concat(named ?? []);
  }
  if (named === undefined) return kept;
  const doomed = new Set(named);
  // The body is framed by this one whatever `Connection` says.
  doomed.delete('content-length');
  return kept.filter((_, i) => !doomed.has((kept[i - (i % 2)] as string).toLowerCase()));
}
