/** Headers travel as flat arrays of names and values, which keep case, order and repeats. */
export type RawHeaders = string[];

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

/** Replaces each value of a header in place. Where `edit` returns undefined, the line is removed. */
export function editHeader(
  headers: RawHeaders,
  lowerCaseName: string,
  edit: (value: string) => string | undefined,
): void {
  for (let i = headers.length - 2; i >= 0; i -= 2) {
    if (!isNamed(headers[i] as string, lowerCaseName)) continue;
    const value = edit(headers[i + 1] as string);
    if (value === undefined) headers.splice(i, 2);
    else headers[i + 1] = value;
  }
}

export function removeHeader(headers: RawHeaders, lowerCaseName: string): void {
  editHeader(headers, lowerCaseName, () => undefined);
}

/** The members of a comma-separated value, in lower case. */
export function tokensOf(value: string | undefined): string[] {
  if (!value) return [];
  return value
    .split(',')
    .map((token) => token.trim().toLowerCase())
    .filter((token) => token !== '');
}
