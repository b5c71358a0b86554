// Takes credentials out of headers and URLs before they are kept.
import { isOwnCookie, withoutOwnCookies } from '../access/cookies.js';
import { detached } from '../base/text.js';
import { SIGN_IN_PATH } from '../model/caller.js';
import { plainName } from '../model/own-headers.js';
import { MASK } from '../model/request-record.js';
import type { RawHeaders } from '../wire/headers.js';

/** For the name of a header or parameter, as `plainName` gives it. */
const SECRET_NAME =
  /auth(?!or(?!i[sz]))|token(?!s)|secret|passw|passphrase|credential|cookie|session|sessid|signature|hmac|jwt|bearer|[cx]srf|assertion|saml|ticket|verifier|(?:api|access|private|app|license)-?key|(?:^|-)(?:key|sig|sid|pass|pwd|otp)-*$/;
/** These look like credentials and are none. Masking them would only spoil a replay. */
const HARMLESS_NAME = /^(?:access-control-|www-authenticate$|sec-websocket-key$)|idempotency-key$|page-?token$/;
const SCHEME = /^(?:Basic|Bearer|Digest|Negotiate|NTLM|Token) /i;
const JWT = /(?<![\w-])eyJ[\w-]+\.[\w-]+\.[\w.-]*/g;
const MAY_HOLD_SECRET = /[?#@]|;\S|eyJ/;
const PARAMETER = /([?&#;])([^=?&#;\s]+)=([^&#\s]*)/g;
/** The names of the parameters within a value that is a URL itself, escaped or not. */
const INNER_NAME = /(?:[?;]|%3F|%26|%23)([\w.-]+)(?:=|%3D)/gi;
const USER_INFO = /(\/\/)[^/?#\s]*@/g;
/** OAuth's `code` is a credential, and a country's is not. */
const SHORTEST_OAUTH_CODE = 8;
const MAX_REMEMBERED = 500;
const LONGEST_REMEMBERED = 64;

/** Returns what is kept of a header's value, or undefined to keep nothing. */
type Masker = (value: string) => string | undefined;

function isSecretName(name: string): boolean {
  const plain = plainName(name.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))));
  return SECRET_NAME.test(plain) && !HARMLESS_NAME.test(plain);
}

function isSecretParameter(name: string, value: string): boolean {
  if (value === '') return false;
  if (isSecretName(name) || (name === 'code' && value.length >= SHORTEST_OAUTH_CODE)) return true;
  return [...value.matchAll(INNER_NAME)].some(([, inner = '']) => inner === 'code' || isSecretName(inner));
}

/** For a URL, or any text with URLs in it. */
export function maskUrls(text: string): string {
  if (!MAY_HOLD_SECRET.test(text)) return text;
  // Every parameter of the gateway's own sign-in pages belongs to a sign-in, whatever its name.
  const signIn = text.indexOf(SIGN_IN_PATH);
  const isSignIn = (at: number): boolean => signIn >= 0 && at > signIn;
  return text
    .replace(PARAMETER, (whole, mark, name, value, at) =>
      isSignIn(at) || isSecretParameter(name, value) ? `${mark}${name}=${MASK}` : whole,
    )
    .replace(USER_INFO, `$1${MASK}@`)
    .replace(JWT, MASK);
}

/** A cookie without `=` is all value. */
function maskPair(pair: string): string {
  return `${/^[^=]*=(?!=*$)/.exec(pair)?.[0] ?? ''}${MASK}`;
}

const maskAll: Masker = (value) => `${SCHEME.exec(value)?.[0] ?? ''}${MASK}`;

const SPECIAL = new Map<string, Masker>([
  ['cookie', (value) => withoutOwnCookies(value)?.split(';').map(maskPair).join(';')],
  ['set-cookie', (value) => (isOwnCookie(value) ? undefined : value.replace(/^[^;]*/, maskPair))],
  // Browsers cannot set a WebSocket's headers, so apps put their tokens here.
  ['sec-websocket-protocol', (value) => (/bearer|token|auth|key/i.test(value) ? MASK : maskUrls(value))],
]);

/** The same few names come all day, and judging one takes longer than all else that is done with its header. */
const maskers = new Map<string, Masker>();

function maskerFor(name: string): Masker {
  let masker = maskers.get(name);
  if (masker) return masker;
  masker = SPECIAL.get(name.toLowerCase()) ?? (isSecretName(name) ? maskAll : maskUrls);
  if (maskers.size === MAX_REMEMBERED) maskers.clear();
  if (name.length <= LONGEST_REMEMBERED) maskers.set(detached(name), masker);
  return masker;
}

/** A copy that is fit to be kept. `alsoSecret` are further names, as `plainName` gives them. */
export function maskHeaders(headers: RawHeaders, alsoSecret?: readonly string[]): RawHeaders {
  const masked: RawHeaders = [];
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i] as string;
    const value = alsoSecret?.includes(plainName(name)) ? MASK : maskerFor(name)(headers[i + 1] as string);
    if (value !== undefined) masked.push(name, value);
  }
  return masked;
}
