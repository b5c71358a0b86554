import { isIP } from 'node:net';
import tls, { type ConnectionOptions, type SecureContext } from 'node:tls';
import { isSocket } from '../base/address.js';
import type { Peer, TlsOptions } from '../model/transport.js';

const contexts = new WeakMap<TlsOptions, SecureContext>();

function contextFor(options: TlsOptions): SecureContext {
  const { ca, cert, key } = options;
  // As in Go, any certificate that is given is a trust anchor, be it a root or not.
  const context =
    contexts.get(options) ?? tls.createSecureContext({ ca, cert, key, allowPartialTrustChain: ca !== undefined });
  contexts.set(options, context);
  return context;
}

export function tlsSettings(peer: Peer, options: TlsOptions): ConnectionOptions {
  const { serverName } = options;
  const host = isSocket(peer.host) ? 'localhost' : peer.host;
  return {
    host,
    secureContext: contextFor(options),
    servername: serverName && !isIP(serverName) ? serverName.replace(/\.$/, '') : undefined,
    checkServerIdentity: (_, certificate) => tls.checkServerIdentity(serverName ?? host, certificate),
    rejectUnauthorized: options.verify,
    ALPNProtocols: [peer.http2 ? 'h2' : 'http/1.1'],
  };
}
