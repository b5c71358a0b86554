import { readFileSync } from 'node:fs';
import { messageOf } from '../base/errors.js';
import { escapeByte, quoted } from '../base/text.js';
import { located } from '../model/errors.js';
import {
  bearer,
  type ClientCertificate,
  type Credential,
  type CredentialSource,
  clientCertificate,
  headerValue,
} from './credential.js';
import { credentialPlugin } from './credential-plugin.js';
import type { CurrentContext } from './current-context.js';
import type { User } from './kubeconfig-schema.js';
import { oidcProvider } from './oidc-provider.js';
import { authorizationIn, basicAuthorization } from './outbound-proxy.js';
import { readPem } from './trust.js';

const REREAD_MS = 60_000;

const REMOVED_PROVIDERS = new Map([
  ['gcp', 'install the credential plugin gke-gcloud-auth-plugin, and run "gcloud container clusters get-credentials"'],
  ['azure', 'install the credential plugin https://github.com/Azure/kubelogin, and run "kubelogin convert-kubeconfig"'],
]);

type Warn = (message: string) => void;

/** The `Impersonate-*` headers, as names and values in turn. */
export function impersonationOf(user: User): string[] {
  const escaped = (key: string): string =>
    key.replace(/[^\w!#$&'*+.^`|~-]+/g, (run) => [...Buffer.from(run)].map(escapeByte).join(''));
  const headers: [string, (string | undefined)[] | undefined][] = [
    ['User', [user.as]],
    ['Uid', [user['as-uid']]],
    ['Group', user['as-groups']],
    ...Object.entries(user['as-user-extra'] ?? {}).map(([key, values]): [string, string[] | undefined] => [
      `Extra-${escaped(key)}`,
      values,
    ]),
  ];
  const list = headers.flatMap(([name, values = []]) =>
    values.flatMap((value) =>
      value === undefined ? [] : [`Impersonate-${name}`, headerValue(`Impersonate-${name}`, value)],
    ),
  );
  if (list.length > 0 && !user.as)
    throw new Error('to impersonate a group, a UID or extra fields, name a user with --as');
  return list;
}

/** The file outranks `token`, which stands in while the file cannot be read. */
function readToken({ token, tokenFile }: User): string | undefined {
  if (!tokenFile) return token;
  try {
    const text = located('tokenFile', () => readFileSync(tokenFile, 'utf8')).trim();
    if (!text) throw new Error(`tokenFile ${quoted(tokenFile)} is empty`);
    return text;
  } catch (error) {
    if (token) return token;
    throw error;
  }
}

function readCredential(user: User): Credential {
  const token = readToken(user);
  const basic = user.username && basicAuthorization(user.username, user.password);
  if (token && (user.username || user.password))
    throw new Error('both a token and a username or password are given; remove one');
  const cert = readPem('client-certificate', user['client-certificate'], user['client-certificate-data']);
  const key = cert && readPem('client-key', user['client-key'], user['client-key-data']);
  return {
    authorization: token ? bearer(token) : basic,
    certificate: cert ? clientCertificate(cert, key) : undefined,
    expiresAtMs: Date.now() + REREAD_MS,
  };
}

/** What the kubeconfig holds or names. Files are read again, since tokens and certificates in them are rotated. */
function storedCredential(user: User, warn: Warn): CredentialSource & { initial: Credential } {
  let last = readCredential(user);
  let warned = false;
  const renew = (): Credential => {
    try {
      last = readCredential(user);
      warned = false;
    } catch (error) {
      if (!warned)
        warn(`the cluster's credentials cannot be read again, so the last ones stay in use: ${messageOf(error)}`);
      warned = true;
    }
    return { ...last, expiresAtMs: Date.now() + REREAD_MS };
  };
  return { initial: last, renew };
}

function authProvider({ 'auth-provider': provider, origin }: User, warn: Warn): CredentialSource {
  const { name = '', config = {} } = provider ?? {};
  if (name === 'oidc') return oidcProvider(config, origin, warn);
  const advice = REMOVED_PROVIDERS.get(name);
  if (advice) throw new Error(`the ${name} auth-provider has been removed, as from kubectl; ${advice}`);
  throw new Error(`the auth-provider ${quoted(name)} is not known; use a credential plugin`);
}

function withCertificate({ initial, renew }: CredentialSource, certificate?: ClientCertificate): CredentialSource {
  return {
    initial: initial && { ...initial, certificate },
    renew: async (signal) => ({ ...(await renew(signal)), certificate }),
  };
}

export function credentialSourceOf({ server, cluster, user, kuberc }: CurrentContext, warn: Warn): CredentialSource {
  const inUrl: Credential = { authorization: authorizationIn(server), expiresAtMs: Number.POSITIVE_INFINITY };
  const onlyInUrl = { initial: inUrl, renew: () => inUrl };
  const provider = user['auth-provider'];
  if (user.exec && provider) throw new Error('both exec and auth-provider are given; remove one');
  if (server.protocol === 'http:') {
    if (user.token || user.tokenFile || user.username || user.exec || provider)
      warn(`the kubeconfig's credentials are not sent to ${server.origin}, since it is not https://`);
    return onlyInUrl;
  }
  const stored = storedCredential(user, warn);
  const plugin = user.exec && credentialPlugin(user.exec, cluster, kuberc);
  const { authorization, certificate } = stored.initial;
  // As in kubectl, a token or password outranks both kinds of plugin, and a certificate outranks `exec`.
  if (inUrl.authorization) return withCertificate(onlyInUrl, certificate);
  if (provider && !authorization) return withCertificate(authProvider(user, warn), certificate);
  return plugin && !authorization && !certificate ? plugin : stored;
}
