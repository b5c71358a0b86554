import { createSecureContext } from 'node:tls';
import type { TokenStore } from '../access/tokens.js';
import type { Config } from '../config/options.js';
import { parseTokenFile } from '../discovery/local/token-file.js';
import type { Change } from '../model/change.js';
import { located } from '../model/errors.js';
import type { Report } from '../model/event.js';
import { WatchedFiles } from './watched-files.js';

/** The token and certificate files that the flags name. What the traffic listener needs of them goes out as changes. */
export function secretsOf(
  config: Config,
  adminTokens: TokenStore,
  publish: (changes: Change[]) => Promise<void>,
  report: Report,
): WatchedFiles[] {
  const { tokenAuthFile, adminTokenFile, tlsCertFile, tlsPrivateKeyFile } = config;
  const files: WatchedFiles[] = [];
  const watch = (paths: string[], use: (...contents: Buffer[]) => void | Promise<void>): void => {
    files.push(new WatchedFiles(paths, (contents) => use(...contents), report));
  };
  if (adminTokenFile)
    watch([adminTokenFile], (bytes) => adminTokens.replace(parseTokenFile(adminTokenFile, bytes, true)));
  if (tokenAuthFile)
    watch([tokenAuthFile], (bytes) =>
      publish([{ kind: 'tokens', entries: parseTokenFile(tokenAuthFile, bytes, false) }]),
    );
  if (tlsCertFile && tlsPrivateKeyFile) {
    watch([tlsCertFile, tlsPrivateKeyFile], (cert, key) => {
      // Given as bytes, since Node takes an empty string for "no certificate".
      located(`${tlsCertFile} and ${tlsPrivateKeyFile} are not a certificate and its key`, () =>
        createSecureContext({ cert, key }),
      );
      return publish([{ kind: 'certificate', cert: cert.toString(), key: key.toString() }]);
    });
  }
  return files;
}
