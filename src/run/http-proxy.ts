// The proxy behind the command's proxy variables. The cluster's names go to forwards, and the rest where it would have gone.

import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse, request as send } from 'node:http';
import { connect, isIP, type Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { connect as connectTls, createSecureContext, type SecureContext } from 'node:tls';
import { addressOf, type HostPort, joinHostPort } from '../base/address.js';
import { ignoreError, messageOf } from '../base/errors.js';
import { printable } from '../base/text.js';
import { resetClient } from '../forward/relay.js';
import { authorizationIn, openTunnel } from '../kube/outbound-proxy.js';
import { systemAuthorities } from '../kube/trust.js';
import { endToEnd } from '../wire/hop-by-hop.js';

export interface HttpProxyOptions {
  /** The address to use in place of one of the cluster's, or undefined for any other. */
  inCluster(address: HostPort): Promise<HostPort | undefined>;
  /** The proxy that the user's own variables choose. */
  proxyFor(target: URL): URL | undefined;
}

/** An open connection toward a request's target, and the request's line and headers for it. */
interface Way {
  socket: Socket;
  target: string;
  headers: string[];
  /** The socket leads to another HTTP proxy. */
  isProxied: boolean;
}

/** Some clients, such as axios, leave TLS to the proxy. */
const ABSOLUTE = /^(https?):\/\/([^/?#]+)(.*)$/is;
const MAX_HEAD_BYTES = 1024 * 1024;

let authorities: SecureContext | undefined;

async function dial(url: URL): Promise<Socket> {
  const socket = connect({ ...addressOf(url), allowHalfOpen: true, noDelay: true }).on('error', ignoreError);
  await once(socket, 'connect');
  return socket;
}

/** Starts TLS if the URL is an https:// one. */
async function secured(socket: Socket, url: URL): Promise<Socket> {
  if (url.protocol !== 'https:') return socket;
  const { host } = addressOf(url);
  authorities ??= createSecureContext({ ca: systemAuthorities() });
  const secure = connectTls({ socket, host, servername: isIP(host) ? undefined : host, secureContext: authorities });
  await once(secure.on('error', ignoreError), 'secureConnect');
  return secure;
}

function headOf(line: string, headers: readonly string[]): Buffer {
  const fields = headers.map((part, index) => part + (index % 2 ? '\r\n' : ': ')).join('');
  return Buffer.from(`${line}\r\n${fields}\r\n`, 'latin1');
}

/** The headers of `message` that have one of these names. */
function kept({ headersDistinct }: IncomingMessage, ...names: string[]): string[] {
  return names.flatMap((name) => headersDistinct[name]?.flatMap((value) => [name, value]) ?? []);
}

/** Returns the function that takes a client's connection. */
export function httpProxy({ inCluster, proxyFor }: HttpProxyOptions): (client: Socket) => void {
  async function wayOf(request: IncomingMessage): Promise<Way> {
    const { method, url: written = '' } = request;
    const isConnect = method === 'CONNECT';
    // A tunnel is mostly for TLS, but some clients make one for plain HTTP too.
    const whole = isConnect ? `${written.endsWith(':80') ? 'http' : 'https'}://${written}` : written;
    const [, scheme, authority, rest = ''] = ABSOLUTE.exec(whole) ?? [];
    if (!authority) throw new Error('this is a proxy, which takes whole URLs and CONNECT');
    const asked = new URL(`${scheme}://${authority}`);
    const replaced = await inCluster(addressOf(asked));
    const url = replaced ? new URL(`${scheme}://${joinHostPort(replaced.host, replaced.port)}`) : asked;
    const proxy = proxyFor(url);
    const socket = await (proxy ? secured(await dial(proxy), proxy) : dial(url));
    const headers = [...endToEnd(request.rawHeaders), ...kept(request, 'transfer-encoding')];
    const path = rest.startsWith('/') ? rest : `/${rest}`;
    if (!proxy?.protocol.startsWith('http')) {
      if (proxy) await openTunnel(socket, proxy, url);
      return { socket: isConnect ? socket : await secured(socket, asked), target: path, headers, isProxied: false };
    }
    const authorization = request.headers['proxy-authorization'] ?? authorizationIn(proxy);
    if (authorization) headers.push('Proxy-Authorization', authorization);
    const target = isConnect ? `${url.hostname}:${addressOf(url).port}` : url.origin + path;
    return { socket, target, headers, isProxied: true };
  }

  async function relay(request: IncomingMessage, reply: ServerResponse): Promise<void> {
    const { socket, target, headers } = await wayOf(request);
    if (request.socket.destroyed) return void socket.destroy();
    reply.once('close', () => socket.destroy());
    const outgoing = send({
      createConnection: () => socket,
      method: request.method,
      path: target,
      headers: [...headers, 'Connection', 'close'] as unknown as Record<string, string>,
      maxHeaderSize: MAX_HEAD_BYTES,
    });
    request.pipe(outgoing.on('error', ignoreError));
    const [incoming] = (await once(outgoing, 'response')) as [IncomingMessage];
    const replyHeaders = [...endToEnd(incoming.rawHeaders), ...kept(incoming, 'proxy-authenticate')];
    reply.sendDate = false;
    reply.writeHead(incoming.statusCode ?? 502, incoming.statusMessage, replyHeaders).flushHeaders();
    pipeline(incoming, reply, ignoreError);
  }

  /** A CONNECT or an upgrade. Another proxy's answer reaches the client as it is, so that it can sign in there. */
  async function tunnel(request: IncomingMessage, client: Socket, early: Buffer): Promise<void> {
    const { socket, target, headers, isProxied } = await wayOf(request);
    if (client.destroyed) return void socket.destroy();
    const isConnect = request.method === 'CONNECT';
    // If the upgrade is declined, the connection must not carry a request for another host.
    const offer = isConnect ? [] : ['Connection', 'Upgrade, close', ...kept(request, 'upgrade')];
    if (isConnect && !isProxied) client.write('HTTP/1.1 200 Connection Established\r\n\r\n');
    else socket.write(headOf(`${request.method} ${target} HTTP/1.1`, [...headers, ...offer]));
    socket.write(early);
    client.pipe(socket).pipe(client);
    client.once('close', () => socket.destroySoon());
    socket.once('close', (failed) => (failed ? resetClient(client) : client.destroySoon()));
  }

  const problemOf = (error: unknown): string => `slashgate run: ${printable(messageOf(error))}\n`;
  const onTunnel = (request: IncomingMessage, client: Duplex, early: Buffer): void =>
    void tunnel(request, client as Socket, early).catch((error) => {
      client.write(headOf('HTTP/1.1 502 Bad Gateway', ['Content-Type', 'text/plain', 'Connection', 'close']));
      client.end(problemOf(error)).resume();
    });
  const server = createServer({ requestTimeout: 0, maxHeaderSize: MAX_HEAD_BYTES }, (request, reply) =>
    relay(request, reply).catch((error) => {
      if (reply.headersSent) reply.destroy();
      else reply.writeHead(502, 'Bad Gateway', { 'Content-Type': 'text/plain' }).end(problemOf(error));
    }),
  );
  server.on('connect', onTunnel).on('upgrade', onTunnel);
  return (client) => void server.emit('connection', client);
}
