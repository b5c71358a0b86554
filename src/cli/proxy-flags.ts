import type { Command } from 'commander';
import { KUBECTL_OPTIONS } from '../config/kubectl-options.js';
import type { FlagOptions } from '../config/option-types.js';
import { OPTIONS, type OptionName } from '../config/options.js';
import { addFlag } from './flags.js';
import { addKubeFlags } from './kube-flags.js';

const SHORT: Record<string, string> = { port: '-p', unixSocket: '-u', www: '-w', wwwPrefix: '-P' };

/** The flags of `serve` that `proxy` has too. */
export const PROXY_FLAGS: readonly OptionName[] = [
  'via',
  'set',
  'endpoint',
  'protocolFromPortNames',
  'domain',
  'apiClientPaths',
  'allowLocalUsers',
  'accessLog',
  'logLevel',
  'adminListen',
  'adminTokenFile',
  'adminTlsCertFile',
  'adminTlsPrivateKeyFile',
  'adminReadOnly',
  'connectTimeout',
  'firstByteTimeout',
  'idleTimeout',
  'shutdownTimeout',
  'watchTimeout',
  'maxHeaderSize',
];

/** Where their defaults differ. Ctrl-C should not wait for a client's watch, which never ends. */
export const PROXY_DEFAULTS = {
  via: 'auto',
  adminListen: 'off',
  connectTimeout: '10s',
  shutdownTimeout: '1s',
} as const satisfies FlagOptions;

const DESCRIBED_OTHERWISE: Partial<Record<OptionName, { placeholder: string }>> = {
  via: { placeholder: 'auto|port-forward|apiserver' },
};

export function addProxyFlags(command: Command): Command {
  for (const [name, option] of Object.entries(KUBECTL_OPTIONS)) addFlag(command, name, option, SHORT[name]);
  addKubeFlags(command);
  for (const name of PROXY_FLAGS) {
    const fallback = (PROXY_DEFAULTS as FlagOptions)[name];
    const option = { ...OPTIONS[name], ...DESCRIBED_OTHERWISE[name] };
    addFlag(command, name, fallback === undefined ? option : { ...option, fallback: `${fallback}` });
  }
  return command;
}
