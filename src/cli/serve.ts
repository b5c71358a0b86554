import { ignoreError } from '../base/errors.js';
import type { Config, FlagOptions } from '../config/options.js';
import { type RunningGateway, startWith } from '../gateway.js';
import { ConfigError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import type { ForwardChoices } from '../runtime/forwards.js';
import { atLevel, type StderrLogger, stderrLogger } from '../runtime/log.js';
import { readConfig } from '../runtime/read-config.js';
import { pageUrl } from '../sign-in/visit.js';
import { columns } from './columns.js';
import '../runtime/tune-v8.js';

const MAX_PRINTED = 40;

function banner(gateway: RunningGateway, config: Config): string {
  const rows = gateway.services().flatMap(({ namespace, name, ports }) =>
    ports.flatMap(({ url, hostnameUrl }) => [
      [`${namespace}/${name}`, url],
      ['', hostnameUrl],
    ]),
  );
  const lines = [`slashgate is listening on ${gateway.url}`];
  if (rows.length > 0) lines.push('', columns(rows.slice(0, MAX_PRINTED), '  '));
  if (rows.length > MAX_PRINTED) lines.push(`  and ${(rows.length - MAX_PRINTED) / 2} more, listed at ${gateway.url}/`);
  else if (config.cluster) lines.push('', `The cluster's services are listed at ${gateway.url}/`);
  if (config.oidcIssuerUrl) {
    const { protocol, port } = new URL(gateway.url);
    const home = config.externalUrl ?? `${protocol}//${config.domain}${port && `:${port}`}`;
    lines.push('', `The redirect URL to register with the provider: ${pageUrl(home, 'callback')}`);
  }
  if (gateway.adminUrl) lines.push('', `Status page, events and metrics: ${gateway.adminUrl}/`);
  return lines.join('\n');
}

/** The first SIGTERM or SIGINT drains and exits with 0. A second one ends the process at once. */
function obeySignals(starting: Promise<RunningGateway>, logger: StderrLogger, level: keyof Logger): void {
  let stopping = false;
  for (const [signal, number] of [
    ['SIGINT', 2],
    ['SIGTERM', 15],
  ] as const) {
    process.on(signal, () => {
      if (stopping) process.exit(128 + number);
      stopping = true;
      atLevel(logger, level).info(
        { signal },
        'stopping; it waits for open requests and WebSockets, and a second signal ends it at once',
      );
      starting
        .then((gateway) => gateway.close())
        .then(logger.flush)
        .then(() => process.exit(0), ignoreError);
    });
  }
}

/** Starts a gateway that logs to stderr and obeys signals. */
export async function runInForeground(
  level: keyof Logger,
  start: (logger: StderrLogger) => Promise<RunningGateway>,
  { reloadsOnHangup = true } = {},
): Promise<RunningGateway> {
  const logger = stderrLogger();
  const starting = start(logger);
  obeySignals(starting, logger, level);
  // A failed reload has already been logged as an event.
  if (reloadsOnHangup) process.on('SIGHUP', () => void starting.then((gateway) => gateway.reload()).catch(ignoreError));
  // What was logged comes before the error that ends the process.
  const gateway = await starting.catch((error) => logger.flush().then(() => Promise.reject(error)));
  process.stdout.removeAllListeners('error').on('error', ignoreError);
  return gateway;
}

export async function serve(flags: FlagOptions, forwards?: ForwardChoices): Promise<RunningGateway> {
  if (!flags.filename && !flags.service && !flags.cluster && !forwards?.list.length) {
    throw new ConfigError(
      'nothing to serve: give --service NAME=PORT, -f MANIFEST or --cluster, or try "slashgate demo"',
    );
  }
  const config = readConfig(flags, [], forwards !== undefined);
  const gateway = await runInForeground(config.logLevel, (logger) => startWith(config, { logger, forwards }));
  console.log(banner(gateway, config));
  if (!process.stderr.isTTY)
    atLevel(stderrLogger(), config.logLevel).info({ url: gateway.url, adminUrl: gateway.adminUrl }, 'listening');
  return gateway;
}
