/** Headers travel as flat arrays of names and values, which keep case, order and repeats. */
export type RawHeaders = string[];

/** The most fields in a head or in trailers, in any version of HTTP. Each costs some hundred bytes, however short. */
export const MAX_FIELDS = 2048;

/** Saves lower-casing for the many names that differ in length. */
export function isNamed(name: string, lowerCaseName: string): boolean {
  return name.length === lowerCaseName.length && name.toLowerCase() === lowerCaseName;
}

/** All values of a header, joined by commas. */
export function headerValue(headers: RawHeaders, lowerCaseName: string): string | undefined {
  let found: string | undefined;
  for (let i = 0; i < headers.length; i += 2) {
    if (!isNamed(headers[i] as string, lowerCaseName)) continue;
    found = found === undefined ? headers[i + 1] : `${found}, ${headers[i + 1]}`;
  }
  return found;
}

/** For a header that is no list, where the last of several lines counts. */
export function lastValue(headers: RawHeaders, lowerCaseName: string): string | undefined {
  for (let i = headers.length - 2; i >= 0; i -= 2)
    if (isNamed(headers[i] as string, lowerCaseName)) return headers[i + 1];
  return undefined;
}

/** Replaces each value of a header in place. Where `edit` returns undefined, the line is removed. */
export function editHeader(
  headers: RawHeaders,
  lowerCaseName: string,
  edit: (value: string) => string | undefined,
): void {
  let kept = 0;
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i] as string;
    const value = isNamed(name, lowerCaseName) ? edit(headers[i + 1] as string) : headers[i + 1];
    if (value === undefined) continue;
    headers[kept++] = name;
    headers[kept++] = value;
  }
  if (kept < headers.length) headers.length = kept;
}

export function removeHeader(headers: RawHeaders, lowerCaseName: string): void {
  editHeader(headers, lowerCaseName, () => undefined);
}

/** A copy without the headers whose name is `unwanted`. */
export function withoutHeaders(headers: RawHeaders, unwanted: (name: string) => boolean): RawHeaders {
  return headers.filter((_, i) => !unwanted(headers[i - (i % 2)] as string));
}

/** The members of a comma-separated value, in lower case. */
export function tokensOf(value: string | undefined): string[] {
  if (!value) return [];
  return value
    .split(',')
    .map((token) => token.trim().toLowerCase())
    .filter((token) => token !== '');
}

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

/** The headers by their lower-case names, with repeats joined. */
export function byName(headers: RawHeaders): Record<string, string> {
  const found: Record<string, string> = Object.create(null);
  for (let i = 0; i < headers.length; i += 2) {
    const name = (headers[i] as string).toLowerCase();
    const value = headers[i + 1] as string;
    const earlier = found[name];
    found[name] = earlier === undefined ? value : `${earlier}${name === 'cookie' ? ';' : ','} ${value}`;
  }
  return found;
}
