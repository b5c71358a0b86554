import { createSecureContext } from 'node:tls';
import { randomId } from '../access/cookies.js';
import { parseTokenFile } from '../access/token-file.js';
import type { TokenStore } from '../access/tokens.js';
import type { Config } from '../config/options.js';
import type { Change } from '../model/change.js';
import { ConfigError, located } from '../model/errors.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';
import type { TokenEntry } from '../model/identity.js';
import { parseAuthority, parseClientSecret, parseSessionKeys } from '../sign-in/key-files.js';
import type { OidcClient } from '../sign-in/oidc/client.js';
import type { GatewaySessions } from '../sign-in/open-sessions.js';
import type { CertificateWatch } from './certificate-watch.js';
import { WatchedFiles } from './watched-files.js';

/** Where the admin listener's secrets go. It runs in this process. */
export interface AdminSecrets {
  tokens: TokenStore;
  useCertificate(cert: Buffer, key: Buffer): void;
}

export interface SecretUsers {
  admin: AdminSecrets;
  oidc: OidcClient | undefined;
  certificates: CertificateWatch;
  sessions: GatewaySessions;
}

/** The files of tokens, keys and certificates that the flags name. What the traffic listener needs of them goes out as changes. */
export function secretsOf(
  config: Config,
  { admin, oidc, certificates, sessions }: SecretUsers,
  publish: (changes: Change[]) => Promise<void>,
  report: Report,
): WatchedFiles[] {
  const files: WatchedFiles[] = [];
  const watch = (paths: string[], use: (...contents: Buffer[]) => void | Promise<void>): void => {
    files.push(new WatchedFiles(paths, { use: (contents) => use(...contents) }, report));
  };
  const watchOne = <T>(
    path: string | undefined,
    parse: (path: string, bytes: Buffer) => T,
    use: (read: T) => void | Promise<void>,
  ): void => {
    if (path) watch([path], (bytes) => use(parse(path, bytes)));
  };
  const watchList = <T extends string | TokenEntry>(
    path: string | undefined,
    parse: (
      path: string,
      bytes: Buffer,
      inUse: ReadonlySet<string>,
    ) => { entries: T[]; problems: string[]; warnings?: string[] },
    replace: (entries: T[]) => void | Promise<void>,
  ): void => {
    if (!path) return;
    const secretOf = (entry: T): string => (typeof entry === 'string' ? entry : entry.token);
    let lastGood = new Set<string>();
    const use = async ([bytes]: Buffer[]): Promise<void> => {
      const { entries, problems, warnings = [] } = parse(path, bytes as Buffer, lastGood);
      for (const message of warnings) report(warning(THE_GATEWAY, 'TokenFileWarning', message));
      if (problems.length === 0) lastGood = new Set(entries.map(secretOf));
      // A broken file adds nothing: with its columns in another order, say, users' names would become tokens.
      await replace(entries.filter((entry) => lastGood.has(secretOf(entry))));
      if (problems.length > 0) throw new ConfigError(problems);
    };
    files.push(new WatchedFiles([path], { use, withdrawAll: () => replace([]) }, report));
  };
  watchList(
    config.adminTokenFile,
    (path, bytes, inUse) => parseTokenFile(path, bytes, true, inUse),
    (entries) => admin.tokens.replace(entries),
  );
  watchList(
    config.tokenAuthFile,
    (path, bytes, inUse) => parseTokenFile(path, bytes, false, inUse),
    (entries) => publish([{ kind: 'tokens', entries }]),
  );
  // With no key left, a random one ends every session, and users can still sign in.
  watchList(config.sessionKeyFile, parseSessionKeys, (keys) => sessions.useKeys(keys.length > 0 ? keys : [randomId()]));
  watchOne(config.oidcClientSecretFile, parseClientSecret, (secret) => oidc?.useSecret(secret));
  watchOne(config.oidcCaFile, parseAuthority, (ca) => oidc?.useAuthority(ca));
  const watchPair = (
    certFile: string | undefined,
    keyFile: string | undefined,
    use: (cert: Buffer, key: Buffer) => void | Promise<void>,
  ): void => {
    if (!certFile || !keyFile) return;
    watch([certFile, keyFile], (cert, key) => {
      // Given as bytes, since Node takes an empty string for "no certificate".
      located(`${certFile} and ${keyFile} are not a certificate and its key`, () => createSecureContext({ cert, key }));
      certificates.use(certFile, cert.toString());
      return use(cert, key);
    });
  };
  watchPair(config.tlsCertFile, config.tlsPrivateKeyFile, (cert, key) =>
    publish([{ kind: 'certificate', cert: cert.toString(), key: key.toString() }]),
  );
  watchPair(config.adminTlsCertFile, config.adminTlsPrivateKeyFile, admin.useCertificate);
  return files;
}
