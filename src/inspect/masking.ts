// Takes credentials out of headers and URLs before they are kept, and out of bodies before they are shown.
import { isOwnCookie, withoutOwnCookies } from '../access/cookies.js';
import { detached } from '../base/text.js';
import { SIGN_IN_PATH } from '../model/caller.js';
import { plainName } from '../model/own-headers.js';
import { MASK } from '../model/request-record.js';
import type { RawHeaders } from '../wire/headers.js';

/** For the name of a header or parameter, as `plainName` gives it. */
const SECRET_NAME =
  /auth(?!or(?!i[sz]))|token(?!s)|secret|passw|passphrase|passcode|credential|cookie|session|sessid|signature|hmac|jwt|bearer|[cx]srf|assertion|saml|ticket|verifier|(?:api|access|private|app|license|master|admin|shared|subscription|client|account)-?key|(?:^|-)(?:key|sig|sid|pass|pwd|otp)-*$/;
/** These look like credentials and are none. Masking them would only spoil a replay. */
const HARMLESS_NAME = /^(?:access-control-|www-authenticate$|sec-websocket-key$)|idempotency-key$|page-?token$/;
const SCHEME = /^(?:Basic|Bearer|Digest|Negotiate|NTLM|Token) /i;
/** The end of a long one may have been cut off. */
const JWT = /(?<=^|[^\w-]|%[\dA-Fa-f]{2})eyJ[\w-]+\.[\w.-]*/g;
const MAY_HOLD_SECRET = /[?#@]|;\S|eyJ/;
const PARAMETER = /([?&#;])([^=?&#;\s]+)=([^&#\s]*)/g;
/** The names of the parameters within a value that is a URL itself, escaped or not. */
const INNER_NAME = /(?:[?;]|%3F|%26|%23)([\w.-]+)(?:=|%3D)/gi;
const USER_INFO = /(\/\/)[^/?#\s]*@/g;
/** OAuth's `code` is a credential, and a country's is not. */
const SHORTEST_OAUTH_CODE = 8;
/** A segment that looks random, after one that says what it is for. And the token of a Telegram bot. */
const SECRET_SEGMENT =
  /(?<=(?:token|key|hook|password|reset|invit(?:e|ation)|verify|confirm|magic-?link)s?\/|\/bot\d{1,20}:)(?=[\w-]*\d)[\w-]{20,}/gi;
/** Narrower than for headers: in a body, a `key`, `session` or `ticket` is most often plain data. */
const SECRET_FIELD =
  /(?:password|passwd|passphrase|secret|token|authorization|cookie|(?:api|access|private|secret)-?key)(?:-?confirm(?:ation)?)?-*$/;
/**
 * For JSON, JSON within a JSON string, a form and a multipart form. Each finds what leads up to a value, the field's name
 * within that, and the value.
 */
const FIELDS = [
  /("([\w.[\]-]{1,64})"\s{0,9}:\s{0,9}(?:\[\s{0,99})?")((?:[^"\\]|\\.)+)/g,
  /(\\"([\w.[\]-]{1,64})\\" ?: ?\\")((?:[^"\\]|\\\\\\"|\\[^"])+)/g,
  /((?:^|[?&"\s])([\w.%[\]-]{1,64})=)([^&\s"<\\]+)/g,
  /(; name="([\w.[\]-]{1,64})"\r\n(?:[\w-]{1,64}:.{0,99}\r\n){0,3}\r\n)(.+)/g,
];
/** No shorter than `MASK`, so that one can take its place. */
const LONG_WORD = /[\w~+/-]{12,}/g;
const MAX_REMEMBERED = 500;
const LONGEST_REMEMBERED = 64;

/** Returns what is kept of a header's value, or undefined to keep nothing. */
type Masker = (value: string) => string | undefined;

function isSecretName(name: string, pattern = SECRET_NAME): boolean {
  const plain = plainName(name.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))));
  return pattern.test(plain) && !HARMLESS_NAME.test(plain);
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

/** For the list, which anybody who may use the admin listener sees without asking for capture. */
export function maskPath(path: string): string {
  return maskUrls(path).replace(SECRET_SEGMENT, MASK);
}

/** An error may quote a path, a URL with its query, or a host with a password. */
export function maskMessage(message: string): string {
  return maskPath(message.replace(/\?[^\s"]+/g, '').replace(/"[^\s"/@:]*:[^\s"/@]*@/g, `"${MASK}@`));
}

/** Masks such fields of JSON or a form as `password`. In a reply, one that holds a sentence is the backend's error. */
export function maskFields(body: string, isReply: boolean): string {
  const mask = (whole: string, before: string, name: string, value: string): string => {
    const isSentence = isReply && /^[^=]* [^=]*$/.test(value.slice(0, 200)) && !SCHEME.test(value);
    return isSecretName(name, SECRET_FIELD) && !isSentence ? before + MASK : whole;
  };
  return FIELDS.reduce((text, field) => text.replace(field, mask), body);
}

/** A cookie without `=` is all value. */
function maskPair(pair: string): string {
  return `${/^[^=]*=(?!=*$)/.exec(pair)?.[0] ?? ''}${MASK}`;
}

const maskAll: Masker = (value) => `${SCHEME.exec(value)?.[0] ?? ''}${MASK}`;

const maskOther: Masker = (value) => (/^(?:Basic|Bearer) \S+$/.test(value) ? maskAll(value) : maskUrls(value));

const SPECIAL = new Map<string, Masker>([
  ['cookie', (value) => withoutOwnCookies(value)?.split(';').map(maskPair).join(';')],
  ['set-cookie', (value) => (isOwnCookie(value) ? undefined : value.replace(/^[^;]*/, maskPair))],
  // Browsers cannot set a WebSocket's headers, so apps put their tokens here.
  [
    'sec-websocket-protocol',
    (value) => (/bearer|token|auth|key|(?=[\w-]{0,15}\d)[\w-]{16}/i.test(value) ? MASK : maskUrls(value)),
  ],
]);

/** The same few names come all day, and judging one takes longer than all else that is done with its header. */
const maskers = new Map<string, Masker>();

function maskerFor(name: string): Masker {
  let masker = maskers.get(name);
  if (masker) return masker;
  masker = SPECIAL.get(name.toLowerCase()) ?? (isSecretName(name) ? maskAll : maskOther);
  if (maskers.size === MAX_REMEMBERED) maskers.clear();
  if (name.length <= LONGEST_REMEMBERED) maskers.set(detached(name), masker);
  return masker;
}

/** Masks a request's URLs and headers, and remembers what it took out, since a backend may say that back. */
export class Secrets {
  readonly #words = new Set<string>();

  maskUrl(url: string): string {
    return this.#remember(url, maskUrls(url));
  }

  /** `alsoSecret` are further names, as `plainName` gives them. */
  maskHeaders(headers: RawHeaders, alsoSecret?: readonly string[]): RawHeaders {
    const masked: RawHeaders = [];
    for (let i = 0; i < headers.length; i += 2) {
      const [name, given] = [headers[i] as string, headers[i + 1] as string];
      const value = alsoSecret?.includes(plainName(name)) ? MASK : maskerFor(name)(given);
      if (value !== undefined) masked.push(name, this.#remember(given, value));
    }
    return masked;
  }

  /** It looks only for whole words, which takes one pass. The text keeps its length, which tells a whole body from a cut one. */
  maskEchoes(text: string): string {
    if (this.#words.size === 0) return text;
    return text.replace(LONG_WORD, (word) => (this.#words.has(word) ? MASK.padEnd(word.length, '*') : word));
  }

  #remember(given: string, masked: string): string {
    if (masked === given) return masked;
    const kept = new Set(masked.match(LONG_WORD));
    // A word such as `application/json` is no secret, though `request-headers` may have set it.
    for (const word of given.match(LONG_WORD) ?? [])
      if (/[^a-z/-]/.test(word) && !kept.has(word)) this.#words.add(word);
    return masked;
  }
}
