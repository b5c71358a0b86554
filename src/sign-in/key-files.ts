// No message here quotes a file, since any part of one may be a secret.

import { decodeText } from '../base/decode-text.js';
import { ConfigError } from '../model/errors.js';

const MIN_KEY_LENGTH = 32;
const MAKE_ONE = 'make one with "openssl rand -base64 32"';

/**
 * One key to a line. The first encrypts, and all are tried for decrypting. `entries` are the keys of the lines that
 * have no problem.
 */
export function parseSessionKeys(file: string, bytes: Uint8Array): { entries: string[]; problems: string[] } {
  const keys: string[] = [];
  const problems: string[] = [];
  for (const [i, line] of decodeText(bytes).split('\n').entries()) {
    const key = line.trim();
    if (key === '' || key.startsWith('# ')) continue;
    if (!/^[!-~]+$/.test(key)) problems.push(`${file}:${i + 1}: a key is printable ASCII without spaces; ${MAKE_ONE}`);
    else if (key.length < MIN_KEY_LENGTH)
      problems.push(`${file}:${i + 1}: a key has at least ${MIN_KEY_LENGTH} characters, on one line; ${MAKE_ONE}`);
    else keys.push(key);
  }
  if (keys.length + problems.length === 0) problems.push(`${file}: has no key; ${MAKE_ONE}`);
  return { entries: keys, problems };
}

export function parseClientSecret(file: string, bytes: Uint8Array): string {
  const secret = decodeText(bytes).trim();
  if (!/^[ -~]+$/.test(secret)) throw new ConfigError(`${file}: must hold the client's secret alone, on one line`);
  return secret;
}

export function parseAuthority(file: string, bytes: Uint8Array): string {
  const pem = decodeText(bytes);
  if (!/-----BEGIN CERTIFICATE-----[\s\S]+-----END CERTIFICATE-----/.test(pem))
    throw new ConfigError(`${file}: holds no certificate in PEM`);
  return pem;
}
