/** A PEM file. Its text travels with the service, so that the traffic path reads no files. */
export interface PemFile {
  path: string;
  pem: string;
}

/** A service's settings, under the names that annotations and `--set` use. */
export interface Settings {
  'health-path'?: string;
  /** `client`, `backend`, or the name to send. */
  host?: string;
  'keep-prefix'?: boolean;
  'outlier-detection'?: boolean;
  rewrite?: 'all' | 'headers' | 'none';
  'tls-ca-file'?: PemFile;
  'tls-cert-file'?: PemFile;
  'tls-key-file'?: PemFile;
  'tls-server-name'?: string;
  'tls-skip-verify'?: boolean;
}

/** The settings as the user wrote them: files by their path, never their content. */
export function showSettings(settings: Settings): Record<string, string> {
  const entries = Object.entries(settings) as [string, string | boolean | PemFile][];
  return Object.fromEntries(
    entries.map(([name, value]) => [name, typeof value === 'object' ? value.path : `${value}`]),
  );
}

/** The name in the `host` setting, unless it is `client` or `backend`. */
export function fixedHost({ host }: Settings): string | undefined {
  return host === 'client' || host === 'backend' ? undefined : host;
}
