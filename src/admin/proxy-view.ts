// What the status page has only under `slashgate proxy`: the services that are not followed, the filters, and forwards.
import { type Site, urlsOf } from '../api/links.js';
import { shellWord } from '../base/text.js';
import type { GatewayError } from '../model/errors.js';
import { type DeclaredPort, speaksHttp } from '../model/protocol.js';
import type { Route } from '../model/route.js';
import { showPort } from '../model/service.js';
import type { Settings } from '../model/settings.js';
import { hostRoute } from '../url/hostname.js';

/** Added to a port that only root may listen on. */
const UNPRIVILEGED_OFFSET = 10_000;
const FIRST_UNPRIVILEGED = 1024;

export interface NamedPorts {
  namespace: string;
  name: string;
  settings: Settings;
  ports: readonly DeclaredPort[];
}

export interface ProxyView {
  /** Empty if no context of a kubeconfig is in use. */
  contextName: string;
  /** Only if a flag names it. */
  kubeconfig: string | undefined;
  basePath: string;
  /** What the filters answer a GET with. */
  refusalOf(route: Route): GatewayError | undefined;
  /** Starts to follow a namespace. Resolves to the reason if it cannot be listed. */
  follow(namespace: string): Promise<Error | undefined>;
  /** All services that the user may list, read once. `note` says what is left out. */
  list(signal: AbortSignal): Promise<{ services: NamedPorts[]; note: string }>;
}

/** How a visitor reaches a port: by its URLs, or by a command. Each is empty if it would not work. */
export interface PortWays {
  label: string;
  url: string;
  hostnameUrl: string;
  command: string;
}

function forwardCommand({ namespace, name }: NamedPorts, port: number, { contextName, kubeconfig }: ProxyView): string {
  const words = [
    `svc/${name}`,
    port < FIRST_UNPRIVILEGED ? `${port + UNPRIVILEGED_OFFSET}:${port}` : `${port}`,
    '-n',
    namespace,
    ...(contextName ? ['--context', contextName] : []),
    ...(kubeconfig ? ['--kubeconfig', kubeconfig] : []),
  ];
  return `slashgate port-forward ${words.map(shellWord).join(' ')}`;
}

function isOpen({ namespace, name }: NamedPorts, port: DeclaredPort, proxy: ProxyView): boolean {
  return !proxy.refusalOf(hostRoute({ namespace, name, port: port.name || `${port.port}` }, '/'));
}

/** The filters keep a service off the page if they close all its ports. The API server's own service is no pod. */
export function isShown(service: NamedPorts, proxy: ProxyView | undefined): boolean {
  if (!proxy) return true;
  const { namespace, name, ports } = service;
  if (namespace === 'default' && name === 'kubernetes') return false;
  return (ports.length > 0 ? ports : [{ name: '', port: 0 }]).some((port) => isOpen(service, port, proxy));
}

/** One for each port that the filters leave open. */
export function waysInto(service: NamedPorts, site: Site, proxy: ProxyView | undefined): PortWays[] {
  // kubectl's URLs have `/api/v1`, and `--api-prefix` may serve no others.
  const linked = proxy ? { ...site, base: `${site.base}/api/v1` } : site;
  return service.ports.flatMap((port) => {
    if (proxy && !isOpen(service, port, proxy)) return [];
    const none = { label: showPort(port), url: '', hostnameUrl: '', command: '' };
    if (proxy && !speaksHttp(port, service.settings['app-protocol']))
      return { ...none, command: forwardCommand(service, port.port, proxy) };
    return site.host ? { ...none, ...urlsOf(service, service.ports, port, linked) } : none;
  });
}
