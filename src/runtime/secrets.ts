import { createSecureContext } from 'node:tls';
import type { TokenStore } from '../access/tokens.js';
import type { Config } from '../config/options.js';
import { parseTokenFile } from '../discovery/local/token-file.js';
import type { Change } from '../model/change.js';
import { located } from '../model/errors.js';
import type { Report } from '../model/event.js';
import { WatchedFiles } from './watched-files.js';

/** Where the admin listener's secrets go. It runs in this process. */
export interface AdminSecrets {
  tokens: TokenStore;
  useCertificate(cert: Buffer, key: Buffer): void;
}

/** The token and certificate files that the flags name. What the traffic listener needs of them goes out as changes. */
export function secretsOf(
  config: Config,
  admin: AdminSecrets,
  publish: (changes: Change[]) => Promise<void>,
  report: Report,
): WatchedFiles[] {
  const { tokenAuthFile, adminTokenFile } = config;
  const files: WatchedFiles[] = [];
  const watch = (paths: string[], use: (...contents: Buffer[]) => void | Promise<void>): void => {
    files.push(new WatchedFiles(paths, (contents) => use(...contents), report));
  };
  if (adminTokenFile)
    watch([adminTokenFile], (bytes) => admin.tokens.replace(parseTokenFile(adminTokenFile, bytes, true)));
  if (tokenAuthFile)
    watch([tokenAuthFile], (bytes) =>
      publish([{ kind: 'tokens', entries: parseTokenFile(tokenAuthFile, bytes, false) }]),
    );
  const watchPair = (
    certFile: string | undefined,
    keyFile: string | undefined,
    use: (cert: Buffer, key: Buffer) => void | Promise<void>,
  ): void => {
    if (!certFile || !keyFile) return;
    watch([certFile, keyFile], (cert, key) => {
      // Given as bytes, since Node takes an empty string for "no certificate".
      located(`${certFile} and ${keyFile} are not a certificate and its key`, () => createSecureContext({ cert, key }));
      return use(cert, key);
    });
  };
  watchPair(config.tlsCertFile, config.tlsPrivateKeyFile, (cert, key) =>
    publish([{ kind: 'certificate', cert: cert.toString(), key: key.toString() }]),
  );
  watchPair(config.adminTlsCertFile, config.adminTlsPrivateKeyFile, admin.useCertificate);
  return files;
}
