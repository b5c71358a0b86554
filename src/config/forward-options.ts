// The option `forwards`, and the flags of `port-forward` that a config file may set.
import { isIP } from 'node:net';
import { messageOf } from '../base/errors.js';
import { whyUnknown } from '../base/near-miss.js';
import { quoted } from '../base/text.js';
import { ConfigError, readAll } from '../model/errors.js';
import { type Texts, textOf } from '../model/inputs.js';
import * as kind from './option-kinds.js';
import { isRecord, type Option, option } from './option-kinds.js';
import { namespaceName, nonEmpty } from './option-values.js';
import { TEXTS } from './shapes.js';

/** Local ports that lead to a pod of a cluster. */
export interface Forward {
  /** `TYPE/NAME`, such as `svc/redis` or `deploy/web`. A name alone is a pod. */
  target: string;
  /** By default the option `namespace`, or else the context's. */
  namespace?: string | undefined;
  /** By default the option `context`, or else the kubeconfig's current one. */
  context?: string | undefined;
  /** Each is `[LOCAL:]REMOTE`, and `:REMOTE` takes a free local port. By default all of the target's TCP ports. */
  ports?: readonly (string | number)[] | undefined;
}

function portsOf(input: unknown): string[] {
  const ports = [input].flat();
  // Left out, the key means all ports. Emptied, it must not come to mean that by accident.
  if (input === null || ports.length === 0) throw new Error("is empty; leave it out for all the target's ports");
  if (ports.some(isRecord)) throw new Error('write LOCAL:REMOTE with no space after the colon');
  return ports.map(textOf);
}

const FIELDS: Record<keyof Forward, Option> = {
  target: option(kind.single('TYPE/NAME', '', nonEmpty), 'such as svc/redis or deploy/web; a name alone is a pod'),
  namespace: option(kind.single('NS', '', namespaceName), "by default the key namespace, or else the context's"),
  context: option(
    kind.single('NAME', '', nonEmpty),
    "by default the key context, or else the kubeconfig's current one",
  ),
  ports: option({ shape: TEXTS, read: portsOf }, "each [LOCAL:]REMOTE; by default all the target's TCP ports"),
};

/** A problem with one field begins with that field's name, by which a file's line is found. */
function readForward(input: unknown): Forward {
  if (!isRecord(input)) throw new ConfigError('each must be like { target: svc/redis, ports: [6379] }');
  const names = Object.keys(input).filter((name) => input[name] !== undefined);
  const fields = readAll(new Set([...names, 'target']), (name) => {
    if (!Object.hasOwn(FIELDS, name)) throw new ConfigError(whyUnknown('key', name, Object.keys(FIELDS)));
    try {
      return [name, FIELDS[name as keyof Forward].read(input[name])];
    } catch (error) {
      throw new ConfigError(`${name}: ${names.includes(name) ? messageOf(error) : 'is missing'}`);
    }
  });
  return Object.fromEntries(fields);
}

const FORWARD_SHAPE = {
  type: 'object',
  required: ['target'],
  additionalProperties: false,
  properties: Object.fromEntries(
    Object.entries(FIELDS).map(([name, { description, shape }]) => [name, { description, ...shape }]),
  ),
};

/** It has no flag. What a target and its ports say is checked later, by the code that forwards. */
export const FORWARDS: Option<readonly Forward[], Forward[]> = option(
  {
    shape: { type: ['array', 'null'], items: FORWARD_SHAPE },
    read(input = []) {
      if (!Array.isArray(input)) throw new Error('must be a list, such as [{ target: svc/redis, ports: [6379] }]');
      return readAll(input, readForward);
    },
  },
  'local ports that lead to pods, of any namespace and context',
);

function listenHost(text: string): string {
  if (text !== 'localhost' && !isIP(text)) throw new Error(`${quoted(text)} is neither an IP address nor "localhost"`);
  return text;
}

const ADDRESSES = kind.list('ADDRESS', listenHost);

export const PORT_FORWARD_OPTIONS = {
  address: option<Texts, string[]>(
    {
      ...ADDRESSES,
      fallback: 'localhost',
      read: (input) => ADDRESSES.read([input ?? []].flat().length > 0 ? input : 'localhost'),
    },
    'IP addresses to listen on',
  ),
  podRunningTimeout: option(kind.duration('1m'), 'how long to wait for a pod, at the start and for each connection'),
};
