import type { IncomingMessage } from 'node:http';
import { startWith } from '../gateway.js';
import { Controls } from './controls.js';
import { GatewayInApp } from './mounted.js';
import { readLibraryOptions, withOptionNames } from './read-options.js';
import type { Gateway, GatewayOptions, MountedGateway, MountOptions } from './types.js';

/**
 * Starts a gateway on a port of its own, and resolves once it is listening. It installs no signal handlers.
 *
 * @example
 * const gateway = await startGateway({ services: { web: 3000 }, listen: 0, adminListen: false });
 * await fetch(`${gateway.url}/namespaces/default/services/web/proxy/`);
 * await gateway.close();
 *
 * @throws {ConfigError} if an option or a file is wrong, or a port is taken.
 */
export async function startGateway(options: GatewayOptions = {}): Promise<Gateway> {
  try {
    const { config, parts } = readLibraryOptions(options, false);
    const running = await startWith(config, { ...parts, isEmbedded: true });
    return Object.assign(new Controls(running), { url: running.url });
  } catch (error) {
    return withOptionNames(error);
  }
}

/**
 * Makes a gateway to mount in a server of your own. It opens no port.
 *
 * @example
 * const gateway = await createGateway({ services: { web: 3000 } });
 * http.createServer(gateway.handle).on('upgrade', gateway.upgrade).listen(8080);
 *
 * @throws {ConfigError} if an option or a file is wrong.
 */
export async function createGateway<Request = IncomingMessage>(
  options: MountOptions<Request> = {},
): Promise<MountedGateway> {
  try {
    const { config, parts } = readLibraryOptions(options, true);
    return new GatewayInApp(await startWith(config, parts), parts.mount?.path ?? '');
  } catch (error) {
    return withOptionNames(error);
  }
}
