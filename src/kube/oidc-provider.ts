import { readFileSync } from 'node:fs';
import { decodeJwt } from 'jose/jwt/decode';
import { request } from 'undici';
import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { abortable, timeoutError, withDeadline } from '../base/timeouts.js';
import { providerAgent } from './connector.js';
import { bearer, type Credential, type CredentialSource } from './credential.js';
import { readKubeconfig, saveProviderConfig } from './kubeconfig.js';
import type { ProviderConfig, User } from './kubeconfig-schema.js';
import { basicAuthorization } from './outbound-proxy.js';

const TIMEOUT_MS = 30_000;
/** A token must outlast the request that it goes with. */
const MARGIN_MS = 10_000;

interface Answer {
  statusCode: number;
  fields: Record<string, unknown>;
}

function credentialOf(idToken: string): Credential {
  let expiresAtMs = 0;
  try {
    expiresAtMs = Number(decodeJwt(idToken).exp) * 1000 - MARGIN_MS || 0;
  } catch {
    // A token that is not a JWT counts as expired.
  }
  return { authorization: bearer(idToken), expiresAtMs };
}

function authorityOf(config: ProviderConfig): string | undefined {
  const { 'idp-certificate-authority': file, 'idp-certificate-authority-data': data } = config;
  return data ? Buffer.from(data, 'base64').toString() : file && readFileSync(file, 'utf8');
}

async function call(
  url: URL,
  ca: string | undefined,
  signal: AbortSignal,
  post?: { form: object; authorization?: string },
): Promise<Answer> {
  const dispatcher = providerAgent(ca, signal);
  try {
    const { statusCode, body } = await request(url, {
      dispatcher,
      method: post ? 'POST' : 'GET',
      headers: post && { 'content-type': 'application/x-www-form-urlencoded', authorization: post.authorization },
      body: post && `${new URLSearchParams({ ...post.form })}`,
      signal,
    });
    return { statusCode, fields: Object(await body.json().catch(() => undefined)) };
  } finally {
    void dispatcher.destroy();
  }
}

/** Resolves to the fields of `config` that change. */
async function refresh(config: ProviderConfig, signal: AbortSignal): Promise<Record<string, string>> {
  const { 'client-id': id = '', 'client-secret': secret, 'refresh-token': refreshToken } = config;
  if (!refreshToken) throw new Error('the id-token is no longer valid, and there is no refresh-token; sign in again');
  const ca = authorityOf(config);
  const discovery = new URL(`${config['idp-issuer-url']?.replace(/\/$/, '')}/.well-known/openid-configuration`);
  const found = await call(discovery, ca, signal);
  const endpoint = `${found.fields.token_endpoint}`;
  if (!URL.canParse(endpoint)) throw new Error(`${discovery} answered ${found.statusCode} with no token_endpoint`);
  const form = { grant_type: 'refresh_token', refresh_token: refreshToken };
  // Providers differ in where they want the client's name and secret.
  const authorization = basicAuthorization(encodeURIComponent(id), encodeURIComponent(secret ?? ''));
  let answer = await call(new URL(endpoint), ca, signal, { form, authorization });
  if (answer.statusCode !== 200)
    answer = await call(new URL(endpoint), ca, signal, {
      form: { ...form, client_id: id, ...(secret && { client_secret: secret }) },
    });
  const { id_token: idToken, refresh_token: next, error } = answer.fields;
  if (typeof idToken !== 'string')
    throw new Error(`${endpoint} answered ${answer.statusCode} with ${error ? quoted(`${error}`) : 'no id_token'}`);
  return { 'id-token': idToken, 'refresh-token': typeof next === 'string' && next ? next : refreshToken };
}

function configOnDisk(origin: User['origin']): ProviderConfig | undefined {
  try {
    return origin && readKubeconfig(origin.file).users.get(origin.name)?.['auth-provider']?.config;
  } catch {
    return undefined;
  }
}

/** The `oidc` auth-provider. A refresh token may work only once, so the kubeconfig is kept up to date for kubectl. */
export function oidcProvider(
  given: ProviderConfig,
  origin: User['origin'],
  warn: (message: string) => void,
): CredentialSource {
  for (const name of ['idp-issuer-url', 'client-id'])
    if (!given[name]) throw new Error(`the oidc auth-provider has no ${name}`);
  let config = given;
  let tokenOnDisk = given['id-token'];

  const renew = async (signal: AbortSignal): Promise<Credential> => {
    const onDisk = configOnDisk(origin);
    if (onDisk?.['id-token'] && onDisk['id-token'] !== tokenOnDisk) {
      // kubectl has refreshed it, or the user has signed in again.
      [config, tokenOnDisk] = [onDisk, onDisk['id-token']];
      const credential = credentialOf(tokenOnDisk);
      if (credential.expiresAtMs > Date.now()) return credential;
    }
    const ask = (deadline: AbortSignal): Promise<Record<string, string>> =>
      abortable(refresh(config, deadline), deadline);
    const tokens = await withDeadline(TIMEOUT_MS, signal, ask, timeoutError('the issuer did not answer')).catch(
      (error: unknown) => {
        throw new Error(`the oidc auth-provider failed: ${messageOf(error)}`);
      },
    );
    config = { ...config, ...tokens };
    try {
      if (origin) saveProviderConfig(origin.file, origin.name, tokens);
      tokenOnDisk = tokens['id-token'];
    } catch (error) {
      warn(`the new oidc tokens could not be saved, so kubectl may ask you to sign in again: ${messageOf(error)}`);
    }
    return credentialOf(tokens['id-token'] ?? '');
  };
  return { initial: tokenOnDisk ? credentialOf(tokenOnDisk) : undefined, renew };
}
