// What the gateway leaves with a browser is a JWE (RFC 7516), encrypted and authenticated with AES-256-GCM.
import { hkdfSync } from 'node:crypto';

/** Imported on first use, so that the start does not wait for it. */
const jose = (): Promise<typeof import('jose')> => import('jose');

export interface SealKey {
  /** Written in the clear, to say which key opens it. */
  id: string;
  bytes: Uint8Array;
}

function derive(secret: string, purpose: string, length: number): Buffer {
  return Buffer.from(hkdfSync('sha256', secret, '', `slashgate ${purpose}`, length));
}

export function keyFrom(secret: string, id = derive(secret, 'key id', 6).toString('base64url')): SealKey {
  return { id, bytes: derive(secret, 'seal', 32) };
}

/** `audience` says what it is and where it counts. Nothing sealed for one audience opens for another. */
export async function seal(content: object, key: SealKey, audience: string, lifetimeMs?: number): Promise<string> {
  const jwt = new (await jose()).EncryptJWT({ ...content }).setAudience(audience);
  if (lifetimeMs !== undefined) jwt.setExpirationTime(new Date(Date.now() + lifetimeMs));
  return jwt.setProtectedHeader({ alg: 'dir', enc: 'A256GCM', kid: key.id }).encrypt(key.bytes);
}

/** Empty if it is malformed. */
export async function keyIdOf(sealed: string): Promise<string> {
  const { decodeProtectedHeader } = await jose();
  try {
    return `${decodeProtectedHeader(sealed).kid ?? ''}`;
  } catch {
    return '';
  }
}

/** Undefined if it is forged, expired or for another audience. */
export async function unseal<T>(sealed: string, key: SealKey, audience: string): Promise<T | undefined> {
  const { jwtDecrypt } = await jose();
  const only = { keyManagementAlgorithms: ['dir'], contentEncryptionAlgorithms: ['A256GCM'], maxDecompressedLength: 0 };
  return jwtDecrypt<T>(sealed, key.bytes, { audience, ...only }).then(
    ({ payload }) => payload,
    () => undefined,
  );
}
