import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import tls from 'node:tls';
import { ConfigError, located } from '../model/errors.js';
import type { Cluster } from './kubeconfig-schema.js';

/** Where Debian and Alpine, Fedora, and openSUSE keep their authorities. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
];

/** How to check a server's certificate. */
export interface Trust {
  /** In PEM. Without it, the system's authorities are used. */
  ca?: string | undefined;
  insecure?: boolean | undefined;
  serverName?: string | undefined;
}

/** kubectl trusts what the system does, such as a company's own authority. Node by itself does not. */
export function systemAuthorities(): string[] {
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  const bundle = SSL_CERT_FILE || SYSTEM_BUNDLES.find((file) => existsSync(file));
  const files = [bundle, NODE_EXTRA_CA_CERTS].flatMap((file) => (file && existsSync(file) ? [file] : []));
  // From Node 22.15, this reads the stores of macOS and Windows.
  const { getCACertificates } = tls as { getCACertificates?: (type: 'system') => string[] };
  return [
    ...tls.rootCertificates,
    ...(getCACertificates?.('system') ?? []),
    ...files.map((file) => readFileSync(file, 'utf8')),
  ];
}

/** A PEM field of a kubeconfig, given as the file `name` or as `name-data`. */
export function readPem(name: string, file: string | undefined, data: string | undefined): string | undefined {
  if (file && data) throw new ConfigError(`both ${name} and ${name}-data are given; remove one`);
  return file ? located(name, () => readFileSync(file, 'utf8')) : data;
}

export function trustOf(cluster: Cluster): Trust {
  const ca = readPem('certificate-authority', cluster['certificate-authority'], cluster['certificate-authority-data']);
  const insecure = cluster['insecure-skip-tls-verify'];
  if (ca && insecure)
    throw new ConfigError('both certificate-authority and insecure-skip-tls-verify are given; remove one');
  // Node would ignore it, and then blame the server.
  if (ca) located('certificate-authority is not a PEM certificate', () => new X509Certificate(ca));
  return { ca: ca || undefined, insecure, serverName: cluster['tls-server-name'] };
}
