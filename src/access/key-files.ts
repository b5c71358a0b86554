// No message here quotes a file, since any part of one may be a secret.

import { decodeText } from '../base/decode-text.js';
import { ConfigError } from '../model/errors.js';

const MIN_KEY_LENGTH = 32;
const MAKE_ONE = 'make one with "openssl rand -base64 32"';

/** One key to a line. The first seals, and all of them open. */
export function parseSessionKeys(file: string, bytes: Uint8Array): string[] {
  const keys: string[] = [];
  for (const [i, line] of decodeText(bytes).split('\n').entries()) {
    const key = line.trim();
    if (key === '' || key.startsWith('# ')) continue;
    if (!/^[!-~]+$/.test(key))
      throw new ConfigError(`${file}:${i + 1}: a key is printable ASCII without spaces; ${MAKE_ONE}`);
    if (key.length < MIN_KEY_LENGTH)
      throw new ConfigError(
        `${file}:${i + 1}: a key has at least ${MIN_KEY_LENGTH} characters, on one line; ${MAKE_ONE}`,
      );
    keys.push(key);
  }
  if (keys.length === 0) throw new ConfigError(`${file}: has no key; ${MAKE_ONE}`);
  return keys;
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
