// What a container may ask about its own pod: https://kubernetes.io/docs/concepts/workloads/pods/downward-api/
import { availableParallelism, totalmem } from 'node:os';
import { containersOf, type ResourceReference, type Workload } from './workload.js';

const QUANTITY = /^\+?(\d*)\.?(\d*)(?:[eE]([-+]?\d{1,2})|([numkMGTPE])|([KMGTPE])i)?$/;
const DECIMAL_SUFFIXES = 'num kMGTPE';
const BINARY_SUFFIXES = ' KMGTPE';

/** The pod's addresses are loopback, since programs listen on them. Undefined for a field that the kubelet does not give. */
export function fieldOf({ namespace, pod: { metadata, spec } }: Workload, path: string): string | undefined {
  const [, map, key = ''] = /^metadata\.(labels|annotations)\['(.*)'\]$/s.exec(path) ?? [];
  if (map) return new Map(Object.entries(metadata[map as 'labels' | 'annotations'] ?? {})).get(key) ?? '';
  if (/^status\.(?:pod|host)IPs?$/.test(path)) return '127.0.0.1';
  return new Map([
    ['metadata.name', metadata.name],
    ['metadata.uid', metadata.uid],
    ['metadata.namespace', namespace],
    ['spec.serviceAccountName', spec.serviceAccountName || 'default'],
    ['spec.nodeName', spec.nodeName || 'localhost'],
  ]).get(path);
}

function dividedUp(amount: bigint, divisor: bigint): bigint {
  return (amount + divisor - 1n) / divisor;
}

/** A quantity such as `1.5Gi` or `250m`, in units of 10 to the power of `-digits`, rounded up. */
function parseQuantity(text: string | undefined, digits: number): bigint {
  const [, whole = '', fraction = '', exponent = '0', decimal = ' ', binary = ' '] = QUANTITY.exec(text ?? '') ?? [];
  const power = digits + Number(exponent) + 3 * (DECIMAL_SUFFIXES.indexOf(decimal) - 3) - fraction.length;
  const amount = BigInt(`0${whole}${fraction}`) * 1024n ** BigInt(BINARY_SUFFIXES.indexOf(binary));
  return power >= 0 ? amount * 10n ** BigInt(power) : dividedUp(amount, 10n ** BigInt(-power));
}

/** Where there is no limit, the kubelet gives its node's capacity. Here that is this machine's. */
export function resourceOf({ pod, container }: Workload, asked: ResourceReference): string | undefined {
  const [, side, resource = ''] = /^(limits|requests)\.(.+)$/.exec(asked.resource) ?? [];
  const owner = asked.containerName ? containersOf(pod).find(({ name }) => name === asked.containerName) : container;
  if (!owner || !side) return undefined;
  const { limits, requests } = owner.resources ?? {};
  const digits = resource === 'cpu' ? 3 : 0;
  const capacity = { cpu: availableParallelism(), memory: totalmem() }[resource] ?? 0;
  const amount =
    side === 'limits'
      ? parseQuantity(limits?.[resource], digits) || parseQuantity(`${capacity}`, digits)
      : parseQuantity(requests?.[resource] ?? limits?.[resource], digits);
  return `${dividedUp(amount, parseQuantity(asked.divisor, digits) || parseQuantity('1', digits))}`;
}
