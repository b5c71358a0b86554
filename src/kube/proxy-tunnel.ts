import type { Socket } from 'node:net';
import { unescape as decodeEscapes } from 'node:querystring';
import { Client } from 'undici';
import { addressOf } from './proxy-choice.js';

export function basicAuthorization(username = '', password = ''): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

/** The user and password of a URL, as a header's value. */
export function authorizationIn({ username, password }: URL): string | undefined {
  return username || password ? basicAuthorization(decodeEscapes(username), decodeEscapes(password)) : undefined;
}

async function askSocks(socket: Socket, proxy: URL, target: URL): Promise<void> {
  const { SocksClient } = await import('socks');
  await SocksClient.createConnection({
    command: 'connect',
    existing_socket: socket,
    destination: addressOf(target),
    proxy: {
      ...addressOf(proxy),
      type: 5,
      userId: decodeEscapes(proxy.username),
      password: decodeEscapes(proxy.password),
    },
  });
}

async function askHttp(socket: Socket, proxy: URL, target: URL): Promise<void> {
  const authority = `${target.hostname}:${addressOf(target).port}`;
  const client = new Client(proxy.origin, { connect: (_, done) => queueMicrotask(() => done(null, socket)) });
  try {
    const headers = { host: authority, 'proxy-authorization': authorizationIn(proxy) };
    const { statusCode } = await client.connect({ path: authority, headers });
    if (statusCode !== 200) throw new Error(`it answered ${statusCode} to CONNECT ${authority}`);
  } finally {
    void client.destroy();
  }
}

/** Turns a connection to `proxy` into one to `target`. The proxy resolves the target's name. */
export function openTunnel(socket: Socket, proxy: URL, target: URL): Promise<void> {
  return proxy.protocol.startsWith('socks') ? askSocks(socket, proxy, target) : askHttp(socket, proxy, target);
}
