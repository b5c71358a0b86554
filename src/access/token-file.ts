import { parse } from 'csv-parse/sync';
import { decodeText } from '../base/decode-text.js';
import { AUTHENTICATED, type TokenEntry } from '../model/identity.js';
import { isTokenTitle, kindOfRow, type Place } from './token-headings.js';

const FORM = 'a line is token,user,uid with an optional "group1,group2"';
const MAY_BE_HEADING =
  'could be a heading, whose first title would become a token. If it is one, see that the columns are token,user,uid,groups and put a # before it; if not,';
const RANDOM_TOKEN = 'use a random token, as from "openssl rand -hex 16"';

/** Why a token, although accepted as written, is probably a mistake. */
function doubtAbout(token: string): string | undefined {
  if (isTokenTitle(token)) return `the token is a common word; ${RANDOM_TOKEN}`;
  if (/;.*;/.test(token)) return 'the token has semicolons; if they part the columns, put the groups in double quotes';
  if (/^'.*'$/.test(token)) return 'the single quotes are part of the token; CSV has only double ones';
  return undefined;
}

/** Undefined if a quote is misplaced. */
function fieldsOf(line: string, delimiter: string): string[] | undefined {
  try {
    return parse(line, { delimiter, trim: true })[0] ?? [];
  } catch {
    return undefined;
  }
}

/**
 * Spreadsheets in much of the world save with `;`, and copy with tabs. The separator is the one that gives most lines
 * a uid, and a likely one. In doubt it is the comma, so that a file means what it does to kube-apiserver.
 */
function separatorOf(lines: string[]): string {
  const fitOf = (separator: string): number =>
    lines.reduce((sum, line) => {
      const [token = '', , uid] = line.includes(separator) ? (fieldsOf(line, separator) ?? []) : [];
      return uid === undefined || token.includes('\t') ? sum : sum + (/^[\w-]+$/.test(uid) && /\d/.test(uid) ? 3 : 2);
    }, 0);
  const others = [';', '\t'].filter((separator) => lines.some((line) => line.includes(separator)));
  return others.reduce((best, other) => (fitOf(other) > fitOf(best) ? other : best), ',');
}

export interface TokenFile {
  /** The entries of the lines that could be read. */
  entries: TokenEntry[];
  problems: string[];
  warnings: string[];
}

/**
 * Reads kube-apiserver's static token file. With `bareTokens`, a line may also be a token alone.
 * A row that could be a heading is always a problem, but a token of `inUse` is known to be none, and stays an entry.
 * No message quotes the file, since any part of a broken line may be a secret.
 */
export function parseTokenFile(
  file: string,
  bytes: Uint8Array,
  bareTokens: boolean,
  inUse?: ReadonlySet<string>,
): TokenFile {
  const entries = new Map<string, TokenEntry>();
  const problems: string[] = [];
  const warnings: string[] = [];
  const rows = [...decodeText(bytes).split('\n').entries()].filter(([, line]) => !/^[\s,;]*$|^sep=.$|^\s*#/.test(line));
  const separator = separatorOf(rows.map(([, line]) => line));
  const placeNow = (): Place => (rows.length === 1 ? 'only' : entries.size === 0 ? 'first' : 'later');
  const read = (line: string, place: string): string | undefined => {
    const fields = fieldsOf(line, separator);
    if (!fields) return `has a misplaced quote; ${FORM}`;
    const isBare = bareTokens && fields.length === 1 && !/[;\t]/.test(fields[0] as string);
    if (fields.length < 3 && !isBare) return `has too few columns; ${FORM}`;
    const kind = kindOfRow(fields, placeNow());
    if (kind === 'either') {
      problems.push(`${place}: ${MAY_BE_HEADING} ${isBare ? '' : 'give the user a number as uid, or '}${RANDOM_TOKEN}`);
      if (!inUse?.has(fields[0] as string)) return undefined;
    }
    if (kind === 'heading') {
      warnings.push(`${place}: is skipped as a heading, which would otherwise be a valid token`);
      return undefined;
    }
    const [token = '', name = 'admin', uid = '', groups = '', ...surplus] = fields;
    if (surplus.some(Boolean)) return `has too many columns; ${FORM}, in double quotes`;
    if (/^token$/i.test(token))
      return 'looks like a heading, which would make the word "token" a valid token; remove the line';
    if (!/^[!-~]+$/.test(token)) return 'the token must be printable ASCII without spaces';
    if (name === '') return 'the user name is empty';
    if (entries.has(token)) return 'repeats the token of an earlier line';
    const doubt = doubtAbout(token);
    if (doubt) warnings.push(`${place}: ${doubt}`);
    const named = groups.split(',').map((group) => group.trim());
    entries.set(token, { token, user: { name, uid, groups: [...named.filter(Boolean), AUTHENTICATED] } });
    return undefined;
  };
  for (const [i, line] of rows) {
    const place = `${file}:${i + 1}`;
    const problem = read(line, place);
    if (problem) problems.push(`${place}: ${problem}`);
  }
  return { entries: [...entries.values()], problems, warnings };
}
