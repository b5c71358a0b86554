import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { isatty } from 'node:tty';
import { parse } from 'yaml';
import { z } from 'zod';
import { codedError, codeOf, messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { abortable } from '../base/timeouts.js';
import { bearer, type Credential, type CredentialSource, clientCertificate } from './credential.js';
import type { Cluster, Exec } from './kubeconfig-schema.js';
import { allowedProgram, readPluginPolicy } from './kuberc.js';
import { type CommandLine, commandLine } from './platform.js';
import { trustOf } from './trust.js';

const API_VERSIONS = ['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1'];
const INTERACTIVE_MODES = ['Never', 'IfAvailable', 'Always'];
const EXTENSION = 'client.authentication.k8s.io/exec';
const MAX_OUTPUT_BYTES = 1024 * 1024;

const text = z.string().nullish();
const EXEC_CREDENTIAL = z.object({
  apiVersion: text,
  kind: z.literal('ExecCredential').optional(),
  status: z.object({
    token: text,
    clientCertificateData: text,
    clientKeyData: text,
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

function clusterInfo(cluster: Cluster): object {
  const { ca, insecure, serverName } = trustOf(cluster);
  return {
    server: cluster.server,
    'tls-server-name': serverName,
    'insecure-skip-tls-verify': insecure || undefined,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': cluster['proxy-url'],
    'disable-compression': cluster['disable-compression'] || undefined,
    config: cluster.extensions?.find(({ name }) => name === EXTENSION)?.extension ?? null,
  };
}

function parseCredential(output: unknown, apiVersion: string): Credential {
  const { data, error } = EXEC_CREDENTIAL.safeParse(output);
  if (!data) throw new Error(`it printed no ExecCredential: check ${error.issues[0]?.path.join('.') || 'its output'}`);
  if (data.apiVersion !== apiVersion)
    throw new Error(
      `it answered in apiVersion ${quoted(data.apiVersion ?? '')}, but the kubeconfig asks for ${apiVersion}`,
    );
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = data.status;
  if (!token && !cert && !key) throw new Error('it gave neither a token nor a client certificate');
  return {
    authorization: token ? bearer(token) : undefined,
    certificate: cert || key ? clientCertificate(cert ?? undefined, key ?? undefined) : undefined,
    expiresAtMs: expirationTimestamp ? Date.parse(expirationTimestamp) : Number.POSITIVE_INFINITY,
  };
}

/** Runs a program that prints JSON or YAML. The user sees its standard error, and no error quotes its output. */
async function outputOf(
  { file, args, windowsVerbatimArguments }: CommandLine,
  env: NodeJS.ProcessEnv,
  interactive: boolean,
  signal: AbortSignal,
): Promise<unknown> {
  const child = spawn(file, args, {
    env,
    windowsVerbatimArguments,
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const read = async (): Promise<string> => {
    let output = '';
    for await (const chunk of child.stdout.setEncoding('utf8')) {
      output += chunk;
      if (output.length > MAX_OUTPUT_BYTES) throw new Error('it printed more than 1 MiB');
    }
    return output;
  };
  const [[code, endedBy], output] = await abortable(Promise.all([once(child, 'exit'), read()]), signal).finally(() => {
    child.kill();
    child.stdout?.destroy();
  });
  if (code !== 0) throw new Error(endedBy ? `it was ended by ${endedBy}` : `it exited with ${code}`);
  try {
    return parse(output, { logLevel: 'error', uniqueKeys: false });
  } catch {
    throw new Error('its output is not JSON');
  }
}

/** A kubeconfig's `exec`: a program that prints a credential. `kuberc` is the flag's. */
export function credentialPlugin(exec: Exec, cluster: Cluster, kuberc: string | undefined): CredentialSource {
  const { command, apiVersion = '', interactiveMode = 'IfAvailable', installHint } = exec;
  if (!command) throw new Error('exec has no command');
  if (!API_VERSIONS.includes(apiVersion))
    throw new Error(`exec.apiVersion is ${quoted(apiVersion)}, and must be ${API_VERSIONS.join(' or ')}`);
  if (!INTERACTIVE_MODES.includes(interactiveMode))
    throw new Error(`exec.interactiveMode must be one of ${INTERACTIVE_MODES.join(', ')}`);
  if (exec.env?.some(({ name }) => !name)) throw new Error('exec.env has a variable with no name');
  const variables = Object.fromEntries(exec.env?.map(({ name, value = '' }) => [name, value]) ?? []);
  const clusterSpec = exec.provideClusterInfo ? clusterInfo(cluster) : undefined;

  const renew = async (signal: AbortSignal): Promise<Credential> => {
    try {
      // The policy is read for each run, since this process may outlast many of kubectl's.
      const file = allowedProgram(command, readPluginPolicy(kuberc));
      if (!file) throw codedError('ENOENT', '');
      const interactive = interactiveMode !== 'Never' && isatty(0);
      if (interactiveMode === 'Always' && !interactive)
        throw new Error('its interactiveMode is Always, but standard input is not a terminal');
      const info = { kind: 'ExecCredential', apiVersion, spec: { cluster: clusterSpec, interactive } };
      const env = { ...process.env, ...variables, KUBERNETES_EXEC_INFO: JSON.stringify(info) };
      const output = await outputOf(commandLine(file, exec.args ?? []), env, interactive, signal);
      return parseCredential(output, apiVersion);
    } catch (error) {
      const hint = installHint ? `. ${installHint.trim().replace(/\s+/g, ' ')}` : '';
      const cause = codeOf(error) === 'ENOENT' ? `it is not installed${hint}` : messageOf(error);
      throw new Error(`the credential plugin ${quoted(command)} failed: ${cause}`);
    }
  };
  return { renew };
}
