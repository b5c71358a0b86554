import { validateHeaderValue } from 'node:http';
import { createSecureContext } from 'node:tls';
import { located } from '../model/errors.js';

/** In PEM. */
export interface ClientCertificate {
  cert: string;
  key: string;
}

/** What proves who the user is. */
export interface Credential {
  authorization?: string | undefined;
  certificate?: ClientCertificate | undefined;
  /** By `Date.now()`, which goes on counting while the machine sleeps. */
  expiresAtMs: number;
}

export interface CredentialSource {
  /** The credential that the kubeconfig already has. */
  initial?: Credential | undefined;
  renew(signal: AbortSignal): Credential | Promise<Credential>;
}

/** `text` as a header's value, one character for each byte. The error does not quote it. */
export function headerValue(what: string, text: string): string {
  const value = Buffer.from(text.trim()).toString('latin1');
  try {
    validateHeaderValue('name', value);
    return value;
  } catch {
    throw new Error(`${what} has a line break or another control character`);
  }
}

export function bearer(token: string): string {
  return `Bearer ${headerValue('the token', token)}`;
}

export function clientCertificate(cert: string | undefined, key: string | undefined): ClientCertificate {
  if (!cert || !key) throw new Error(`the client ${cert ? 'certificate has no key' : 'key has no certificate'}`);
  located('the client certificate and key cannot be used', () => createSecureContext({ cert, key }));
  return { cert, key };
}
