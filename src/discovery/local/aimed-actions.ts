// A manifest's probes and hooks name container ports. This aims them where those ports really are.
import { isLoopback, isUnspecified } from '../../base/address.js';
import { type Container, type Pod, type PodPort, placeOf } from '../../model/pod.js';
import type { Action, Hook } from '../../model/probe.js';
import type { Settings } from '../../model/settings.js';
import { tlsOptionsFor } from '../../model/transport.js';

type SettingsOf = (service: string) => Settings;

/** Whether probes must follow a port's address or protocol. A `grpc` port often takes HTTP/1.1 for probes, so not that. */
function isFollowed({ at, service }: PodPort): boolean {
  return at !== undefined || service?.protocol.name === 'h2c' || service?.protocol.name === 'grpcs';
}

/** On a node's own network a pod names itself by loopback, to which 0.0.0.0 leads too. Any other host is not the pod. */
export function isForPod({ host }: { host?: string | undefined }): boolean {
  return host === undefined || isLoopback(host) || isUnspecified(host);
}

/** Undefined if its port has no address. */
function aimed<T extends Action | Hook>(action: T, pod: Pod, settingsOf: SettingsOf): T | undefined {
  if (!('port' in action) || !isForPod(action)) return action;
  const place = placeOf(pod, action.port);
  if (!place) return undefined;
  const { at, service } = pod.ports.find((port) => port.port === action.port && isFollowed(port)) ?? {};
  const { host, port, hostname, otherHosts } = place;
  const placed = {
    ...action,
    ...((at || action.host === undefined) && { port, host: host === pod.host ? undefined : host, otherHosts }),
    ...(pod.otherPortsAt && { samePortOnly: true }),
  };
  const protocol = service?.protocol.name;
  if (protocol === 'h2c' && action.kind === 'httpGet' && action.scheme === 'http')
    return { ...placed, http2: true, orHttp1: true };
  if (!service || protocol !== 'grpcs' || action.kind === 'tcpSocket') return placed;
  const tls = { ...tlsOptionsFor(settingsOf(service.name), hostname), verify: false };
  return { ...placed, tls, ...(action.kind === 'httpGet' && { scheme: 'https', http2: true }) };
}

/** The pod's containers, with each probe and hook aimed at its port's address, and speaking as that port does. */
export function containersOf(pod: Pod, settingsOf: SettingsOf): Container[] {
  if (pod.host === undefined || !(pod.otherHosts || pod.ports.some(isFollowed))) return pod.containers;
  return pod.containers.map(({ name, probes, postStart, preStop }) => ({
    name,
    probes: Object.fromEntries(
      Object.entries(probes).flatMap(([type, probe]) => {
        const action = aimed(probe.action, pod, settingsOf);
        return action ? [[type, { ...probe, action }]] : [];
      }),
    ),
    postStart: postStart && aimed(postStart, pod, settingsOf),
    preStop: preStop && aimed(preStop, pod, settingsOf),
  }));
}
