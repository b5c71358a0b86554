import { parse } from 'csv-parse/sync';
import { ConfigError } from '../../model/errors.js';
import type { TokenEntry } from '../../model/identity.js';
import { decodeText } from '../manifests/decode.js';

/** Every user with a valid token is in this group, as in Kubernetes. */
const AUTHENTICATED = 'system:authenticated';
const FORM = 'a line is token,user,uid with an optional "group1,group2"';

/**
 * Reads kube-apiserver's static token file. With `bareTokens`, a line may also be a token alone.
 * No message quotes the file, since any part of a broken line may be a secret.
 */
export function parseTokenFile(file: string, bytes: Uint8Array, bareTokens: boolean): TokenEntry[] {
  const entries = new Map<string, TokenEntry>();
  const problems: string[] = [];
  const read = (line: string): string | undefined => {
    let fields: string[];
    try {
      [fields = []] = parse(line, { trim: true });
    } catch {
      return `has a misplaced quote; ${FORM}`;
    }
    const [token = '', name = 'admin', uid = '', groups = '', ...surplus] = fields;
    if (fields.length < 3 && !(bareTokens && fields.length === 1 && !/[;\t]/.test(token)))
      return `has too few columns; ${FORM}`;
    if (surplus.some(Boolean)) return `has too many columns; ${FORM}, in double quotes`;
    if (/^token$/i.test(token))
      return 'looks like a heading, which would make the word "token" a valid token; remove the line';
    if (!/^[!-~]+$/.test(token)) return 'the token must be printable ASCII without spaces';
    if (name === '') return 'the user name is empty';
    if (entries.has(token)) return 'repeats the token of an earlier line';
    const named = groups.split(',').map((group) => group.trim());
    entries.set(token, { token, user: { name, uid, groups: [...named.filter(Boolean), AUTHENTICATED] } });
    return undefined;
  };
  for (const [i, line] of decodeText(bytes).split('\n').entries()) {
    const problem = /^[\s,]*$|^\s*#/.test(line) ? undefined : read(line);
    if (problem) problems.push(`${file}:${i + 1}: ${problem}`);
  }
  if (problems.length > 0) throw new ConfigError(problems);
  return [...entries.values()];
}
