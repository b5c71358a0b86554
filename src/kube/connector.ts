import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls, createSecureContext, type SecureContext } from 'node:tls';
import { Agent, type buildConnector, Pool } from 'undici';
import { addressOf, TCP_KEEP_ALIVE_MS } from '../base/address.js';
import { codedError, codeOf, ignoreError, messageOf } from '../base/errors.js';
import { abortable, timeoutError, withDeadline } from '../base/timeouts.js';
import type { ClientCertificate } from './credential.js';
import { openTunnel, proxyFor } from './outbound-proxy.js';
import { systemAuthorities, type Trust } from './trust.js';

const CONNECT_TIMEOUT_MS = 15_000;
const MAX_PROVIDER_REPLY_BYTES = 1 << 20;
const MAX_PROVIDER_CONNECTIONS = 64;

export interface ConnectorOptions {
  server: URL;
  trust: Trust;
  proxyUrl?: string | undefined;
  keepAliveMs?: number | undefined;
}

/** `connect` in the form that undici's clients take. */
export function undiciConnector(connect: () => Promise<Socket>): buildConnector.connector {
  return (_, done) =>
    void connect().then(
      (socket) => done(null, socket),
      (error: Error) => done(error, null),
    );
}

/** The HTTP client for an OpenID provider. As toward an API server, `HTTPS_PROXY` and `NO_PROXY` count. */
export function providerAgent(ca: string | undefined, signal: AbortSignal): Agent {
  return new Agent({
    factory(origin) {
      const connector = new Connector({ server: new URL(origin), trust: { ca } });
      const connect = undiciConnector(() => connector.connect(signal));
      return new Pool(origin, {
        connect,
        connections: MAX_PROVIDER_CONNECTIONS,
        maxResponseSize: MAX_PROVIDER_REPLY_BYTES,
      });
    },
  });
}

/** Opens connections to one server, through any proxy and with any TLS. */
export class Connector {
  readonly #options: ConnectorOptions;
  readonly #proxy: URL | undefined;
  #certificate: ClientCertificate | undefined;
  #secureContext: SecureContext | undefined;

  constructor(options: ConnectorOptions) {
    this.#options = options;
    this.#proxy = proxyFor(options.server, options.proxyUrl);
  }

  useCertificate(certificate: ClientCertificate | undefined): void {
    this.#certificate = certificate;
    this.#secureContext = undefined;
  }

  /** `signal` has no effect once the connection is ready. */
  async connect(signal?: AbortSignal): Promise<Socket> {
    const { host } = this.#options.server;
    const what = this.#proxy ? `${host}, through the proxy ${this.#proxy.host},` : host;
    const sockets: Socket[] = [];
    const open = (deadline: AbortSignal): Promise<Socket> => abortable(this.#open(sockets), deadline);
    try {
      return await withDeadline(CONNECT_TIMEOUT_MS, signal, open, timeoutError(`${what} did not answer`));
    } catch (error) {
      for (const socket of sockets) socket.destroy();
      throw error;
    }
  }

  /** Adds each socket that it makes to `sockets`, for the caller to destroy after a failure. */
  async #open(sockets: Socket[]): Promise<Socket> {
    const { server, keepAliveMs = TCP_KEEP_ALIVE_MS } = this.#options;
    const proxy = this.#proxy;
    // Errors reach whoever uses the socket by then. Until then, one must not end the process.
    const own = (socket: Socket): Socket => {
      sockets.push(socket);
      return socket.on('error', ignoreError);
    };
    const secure = async (socket: Socket, url: URL): Promise<Socket> => {
      if (url.protocol !== 'https:') return socket;
      const secured = own(this.#startTls(socket, url));
      await once(secured, 'secureConnect');
      return secured;
    };
    const keepAlive = { keepAlive: keepAliveMs > 0, keepAliveInitialDelay: keepAliveMs };
    let socket = own(connect({ ...addressOf(proxy ?? server), ...keepAlive, noDelay: true }));
    try {
      await once(socket, 'connect');
      if (proxy) {
        socket = await secure(socket, proxy);
        await openTunnel(socket, proxy, server);
      }
    } catch (error) {
      const via = proxy ? `the proxy ${proxy.host} failed: ` : '';
      throw codedError(codeOf(error), via + messageOf(error));
    }
    return secure(socket, server);
  }

  /** An https:// proxy is checked with the server's authorities, as kubectl does. */
  #startTls(socket: Socket, url: URL): Socket {
    const { server, trust } = this.#options;
    const host = (url === server && trust.serverName) || addressOf(url).host;
    this.#secureContext ??= createSecureContext({
      ...this.#certificate,
      ca: trust.ca ?? (trust.insecure ? undefined : systemAuthorities()),
      // To Go, any certificate that is given is an anchor, not only a root.
      allowPartialTrustChain: true,
    });
    return connectTls({
      socket,
      host,
      servername: isIP(host) ? undefined : host,
      secureContext: this.#secureContext,
      rejectUnauthorized: !trust.insecure,
      ALPNProtocols: ['http/1.1'],
    });
  }
}
