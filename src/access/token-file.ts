import { parse } from 'csv-parse/sync';
import { decodeText } from '../base/decode-text.js';
import { ConfigError } from '../model/errors.js';
import { AUTHENTICATED, type TokenEntry } from '../model/identity.js';

const FORM = 'a line is token,user,uid with an optional "group1,group2"';

const TOKEN_TITLE = /^(?:(?:access|api|auth|bearer|static)[ _-]?)?(?:token|secret|password|key|credential)s?$/i;
const USER_TITLE = /^(?:user|owner|login|account|e-?mail|(?:user|full)?[ _-]?name)s?$/i;
const UID_TITLE = /(?:^|[ _-])(?:(?:u|uu|user)?id|no\.?|nr|number|#)$/i;

/** Titles of columns, as a spreadsheet saves them. A real token may well belong to a user called "user". */
function isHeading([token = '', user = '', uid = '', groups = '']: string[]): boolean {
  if (!UID_TITLE.test(uid)) return false;
  if (TOKEN_TITLE.test(token)) return USER_TITLE.test(user) || /^u?id$/i.test(uid);
  return /^[a-z _-]{1,12}$/i.test(token) && USER_TITLE.test(user) && /^groups?$/i.test(groups);
}

/** What is taken as written, and is unlikely to be meant so. */
function doubtAbout(token: string, names: string): string | undefined {
  if (TOKEN_TITLE.test(token)) return 'the token is a common word; if this line is a heading, remove it';
  if (/^'.*'$/.test(token)) return 'the single quotes are part of the token; CSV has only double ones';
  return names.includes('\uFFFD') ? 'a name has bytes that are not UTF-8; save the file as UTF-8' : undefined;
}

export interface TokenFile {
  entries: TokenEntry[];
  warnings: string[];
}

/**
 * Reads kube-apiserver's static token file. With `bareTokens`, a line may also be a token alone.
 * No message quotes the file, since any part of a broken line may be a secret.
 */
export function parseTokenFile(file: string, bytes: Uint8Array, bareTokens: boolean): TokenFile {
  const entries = new Map<string, TokenEntry>();
  const problems: string[] = [];
  const warnings: string[] = [];
  const read = (line: string, place: string): string | undefined => {
    let fields: string[];
    try {
      [fields = []] = parse(line, { trim: true });
    } catch {
      return `has a misplaced quote; ${FORM}`;
    }
    if (isHeading(fields)) {
      warnings.push(`${place}: is skipped as a heading, which would otherwise be a valid token`);
      return undefined;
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
    const doubt = doubtAbout(token, name + groups);
    if (doubt) warnings.push(`${place}: ${doubt}`);
    const named = groups.split(',').map((group) => group.trim());
    entries.set(token, { token, user: { name, uid, groups: [...named.filter(Boolean), AUTHENTICATED] } });
    return undefined;
  };
  for (const [i, line] of decodeText(bytes).split('\n').entries()) {
    const place = `${file}:${i + 1}`;
    const problem = /^[\s,]*$|^\s*#/.test(line) ? undefined : read(line, place);
    if (problem) problems.push(`${place}: ${problem}`);
  }
  if (problems.length > 0) throw new ConfigError(problems);
  return { entries: [...entries.values()], warnings };
}
