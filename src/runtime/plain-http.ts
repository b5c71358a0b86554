// A listener beyond loopback takes no token or session without TLS, unless its operator has said how that is safe.
import type { GateOptions } from '../access/gate.js';
import { isLoopback } from '../base/address.js';
import { type Config, hasSignIn } from '../config/options.js';
import { GatewayError } from '../model/errors.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';
import { proxyTrust } from '../proxy/client-origin.js';

type Listener = 'traffic' | 'admin';

/** Undefined if the listener takes credentials from every peer. The external URL counts only for the traffic listener. */
function refusalAt(listener: Listener, config: Config): string | undefined {
  const isTraffic = listener === 'traffic';
  const address = isTraffic ? config.listen : config.adminListen;
  const hasTls = isTraffic ? config.tlsCertFile || config.externalUrl?.startsWith('https:') : config.adminTlsCertFile;
  if (!address || isLoopback(address.host) || hasTls || config.allowCredentialsOverHttp) return undefined;
  const flags = isTraffic ? '--tls-cert-file, an https --external-url' : '--admin-tls-cert-file';
  return `the ${listener} listener is beyond loopback, and takes no token or session over plain HTTP. It needs ${flags}, --trusted-proxies for a proxy that ends TLS, or --allow-credentials-over-http`;
}

export function plainHttpGuard(listener: Listener, config: Config): GateOptions['requireTls'] {
  const refusal = refusalAt(listener, config);
  if (!refusal) return undefined;
  const trusts = proxyTrust(config.trustedProxies);
  return ({ address }) => {
    if (!trusts(address)) throw new GatewayError('Forbidden', refusal);
  };
}

/** Warns at the start if every sign-in would be refused for want of TLS. */
export function warnOfPlainHttp(config: Config, isMounted: boolean, report: Report): void {
  if (config.trustedProxies.length > 0) return;
  const refusals = [
    !isMounted && hasSignIn(config) && refusalAt('traffic', config),
    config.adminTokenFile && refusalAt('admin', config),
  ];
  for (const refusal of refusals) if (refusal) report(warning(THE_GATEWAY, 'PlainHttpRefused', refusal));
}
