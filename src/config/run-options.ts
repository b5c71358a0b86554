// The flags of `run` that a config file may set. Each reads the file's value into what the flag would give.
import { quoted } from '../base/text.js';
import { partsOf, textOf } from '../model/inputs.js';
import * as kind from './option-kinds.js';
import { isRecord, option } from './option-kinds.js';
import { nonEmpty } from './option-values.js';
import { entries, TEXTS } from './shapes.js';

/** As in a Compose file, a name with no value keeps the user's own. */
function variablesOf(input: unknown = []): string[] {
  return [input].flat().flatMap((item) => {
    if (!isRecord(item)) return nonEmpty(textOf(item));
    return Object.entries(item).map(([name, value]) => {
      if (!/^[^=]+$/.test(name)) throw new Error("a variable's name must not be empty or hold a =");
      return value === null ? name : `${name}=${typeof value === 'boolean' ? value : textOf(value)}`;
    });
  });
}

function ownPortsOf(input: unknown): string {
  const ports = partsOf(input, ',').map((port) => port.trim());
  const bad = ports.find((port) => port !== 'none' && !(/^[1-9]\d*$/.test(port) && Number(port) <= 65535));
  if (bad !== undefined) throw new Error(`${quoted(bad)} is not a port from 1 to 65535`);
  return ports.join() || 'none';
}

export const RUN_OPTIONS = {
  container: option(kind.optional('NAME', nonEmpty), "the workload's container whose variables to take"),
  env: option(
    { repeatable: true, shape: entries({ type: ['string', 'number', 'boolean', 'null'] }), read: variablesOf },
    "variables that outrank the container's; a name with no value keeps your own",
  ),
  verbatim: option(kind.list('NAME', nonEmpty), "the container's variables to take as they are"),
  ownPorts: option({ shape: TEXTS, read: ownPortsOf }, 'the ports that the command listens on, or none'),
  disableHostsFile: option(kind.toggle(), 'give the command no private /etc/hosts'),
  disableProxyVariables: option(kind.toggle(), 'leave HTTP_PROXY and its kin as they are'),
};
