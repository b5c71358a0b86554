// The grammar of hostnames. Before the domain, the number of labels tells the forms apart:
//
//   short   [PORT.]NAME.NS                a service
//   full    PORT.NAME.KIND.NS             a pod, or a scheme that is not the port's own
//   either  ….in.CONTEXT                  the same, in one context of a kubeconfig
//
// The first two can also be written in one label, with `--` for each dot. The setting `hostnames` adds names outside it.
import { hostnameOf, isLoopback } from '../base/address.js';
import type { Route, Scheme } from '../model/route.js';
import { DNS_LABEL, findPort } from '../model/service.js';
import { chosenNamesIn, type Settings } from '../model/settings.js';
import { checkedUrl } from './route.js';

/** A base path is written into headers and pages as it is, so only plain segments pass. */
export const VALID_BASE = /^(?=.{0,1024}$)(?:\/(?!\.\.?(?:\/|$))[\w.~%:@+-]+)*$/;

const MAX_LABEL_LENGTH = 63;
const MAX_NAME_LENGTH = 253;
const MOST_SHORT_LABELS = 3;
const KIND = /^(svc|pod)(?:-(https?))?$/;
const BEFORE_CONTEXT = 'in';
/** The full form always has a port. This one stands for a URL that names none. */
const NO_PORT = '0';

export type ServiceHost = Pick<Route, 'namespace' | 'name' | 'port'>;

/** What a hostname leads to. Without a `kind`, it is a service. */
export interface Hostname extends ServiceHost {
  kind?: Route['kind'];
  scheme?: Scheme | undefined;
  /** The label of the context, if the name has one. */
  context?: string;
  /** The name that the setting `hostnames` gives it. */
  chosen?: string | undefined;
}

/** Gives the last label of a namespace's hostnames, where those name a context. */
export type ContextLabel = (namespace: string) => string;

function readLabels(labels: string[]): Hostname | undefined {
  const [namespace = '', second = '', ...others] = labels.toReversed();
  if (labels.length <= MOST_SHORT_LABELS)
    return namespace && second ? { namespace, name: second, port: others[0] ?? '' } : undefined;
  const [, kind, scheme] = KIND.exec(second) ?? [];
  if (!kind || !namespace) return undefined;
  return {
    kind: kind === 'pod' ? 'pods' : 'services',
    scheme: scheme as Scheme | undefined,
    namespace,
    // A pod's name may have dots.
    name: labels.slice(1, -2).join('.'),
    port: labels[0] === NO_PORT ? '' : (labels[0] as string),
  };
}

/** Reads any form of hostname from a `Host` header. Returns undefined for another host. */
export function parseHostname(host: string, domain = 'localhost'): Hostname | undefined {
  const hostname = hostnameOf(host);
  if (!hostname.endsWith(`.${domain}`)) return undefined;
  const start = hostname.slice(0, -domain.length - 1);
  const labels = start.split(start.includes('.') ? '.' : '--');
  if (labels.length <= MOST_SHORT_LABELS || labels.at(-2) !== BEFORE_CONTEXT) return readLabels(labels);
  const found = readLabels(labels.slice(0, -2));
  return found && { ...found, context: labels.at(-1) as string };
}

/**
 * Reads `[PORT.]NAME.NS.DOMAIN`, or `[PORT--]NAME--NS.DOMAIN`, from a `Host` header.
 * Returns undefined for any other host.
 */
export function parseServiceHost(host: string, domain = 'localhost'): ServiceHost | undefined {
  const found = parseHostname(host, domain);
  return found?.kind || found?.context ? undefined : found;
}

/** Why a name cannot be in the setting `hostnames`: it means something else already. */
export function whyNotChoosable(
  name: string,
  { domain, externalUrl }: { domain: string; externalUrl: string | undefined },
): string | undefined {
  if ([domain, 'localhost', externalUrl && new URL(externalUrl).hostname].includes(name))
    return "is the gateway's own host, where its index and its sign-in are";
  const usual = parseHostname(name, domain) ?? parseHostname(name);
  const whose = usual && `${usual.kind === 'pods' ? 'pod' : 'service'} ${usual.namespace}/${usual.name}`;
  return whose && `is the usual hostname of the ${whose}, whether or not that exists`;
}

/** The name that `hostnames` gives one of a service's ports. Of several, links use the first. */
export function chosenNameOf<Port extends { name: string; port: number }>(
  settings: Settings,
  ports: readonly Port[],
  port: Port,
): string | undefined {
  return settings.hostnames && chosenNamesIn(settings).find((entry) => findPort(ports, entry.port) === port)?.chosen;
}

/** The route of a request to a hostname, where the whole path is the backend's. */
export function hostRoute({ kind = 'services', scheme, namespace, name, port }: Hostname, rawUrl: string): Route {
  const id = scheme ? `${scheme}:${name}:${port}` : port ? `${name}:${port}` : name;
  return { action: 'proxy', kind, namespace, id, scheme, name, port, prefix: '', rest: checkedUrl(rawUrl) };
}

/** How hostnames are written for a visitor who came by `scheme` and `host`. */
export interface HostnameStyle {
  scheme: string;
  host: string;
  /** Empty if services have no hostnames. */
  domain: string;
  oneLabelHostnames?: boolean | undefined;
  contextLabel?: ContextLabel | undefined;
  /** The names of the setting `hostnames` would not lead this visitor to the gateway. */
  avoidsChosen?: boolean;
}

function partsOf({ kind, scheme, namespace, name, port }: Hostname): string[] {
  if (kind !== 'pods' && !scheme) return port ? [port, name, namespace] : [name, namespace];
  return [port || NO_PORT, name, (kind === 'pods' ? 'pod' : 'svc') + (scheme ? `-${scheme}` : ''), namespace];
}

/** `:8080`, or empty if the host has no port. */
export function portSuffixOf(host: string): string {
  return /:\d+$/.exec(host)?.[0] ?? '';
}

/**
 * The origin of a service's or pod's own hostname. Every link has this spelling, since an app's cookies and storage belong
 * to it. It is empty if there are no hostnames, or if DNS could not hold this one.
 */
export function hostnameOrigin(target: Hostname, style: HostnameStyle): string {
  const { scheme, host, domain, oneLabelHostnames, contextLabel } = style;
  if (target.chosen && host && !style.avoidsChosen) return `${scheme}://${target.chosen}${portSuffixOf(host)}`;
  const parts = partsOf(target);
  const single = parts.join('--');
  const fits = single.length <= MAX_LABEL_LENGTH && single.split(/--|\./).length === parts.length;
  const context = contextLabel ? [BEFORE_CONTEXT, contextLabel(target.namespace)] : [];
  const name = [...(oneLabelHostnames && fits ? [single] : parts), ...context, domain].join('.');
  // The names may be a client's own text, and only a pod's may have dots.
  const labels = parts.flatMap((part, i) => (target.kind === 'pods' && i === 1 ? part.split('.') : part));
  const isValid = host && domain && name.length <= MAX_NAME_LENGTH && labels.every((label) => DNS_LABEL.test(label));
  return isValid ? `${scheme}://${name}${portSuffixOf(host)}` : '';
}

/**
 * The style with a domain that leads the visitor here, or none. Names under `localhost` are their own machine's: of
 * no use from another, and the only sure ones through a forwarded port. Over TLS, though, the certificate decides.
 */
export function forVisitor<Style extends HostnameStyle>(style: Style): Style {
  const { scheme, host, domain } = style;
  const isLocal = (name: string): boolean => isLoopback(name) || name.endsWith('.localhost');
  if (host === '' || domain === '') return { ...style, domain: '', avoidsChosen: true };
  if (isLocal(domain)) return isLocal(hostnameOf(host)) ? style : { ...style, domain: '' };
  return scheme === 'http' && isLocal(hostnameOf(host)) ? { ...style, domain: 'localhost', avoidsChosen: true } : style;
}
