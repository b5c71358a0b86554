// Forward proxies that note what they were asked for, and dial only the address they were given.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { listen } from './wire.js';

function splice(client, upstream) {
  pipeline(client, connect(upstream), client, () => {});
}

/** Resolves to its port. `note` gets the target and the `user:password`. The user "nobody" is refused. */
export function httpProxy(t, { upstream, note, tls }) {
  const server = tls ? https.createServer(tls) : http.createServer();
  server.on('request', (_, reply) => reply.writeHead(407).end());
  server.on('connect', ({ url, headers }, socket) => {
    const login = Buffer.from(headers['proxy-authorization']?.slice(6) ?? '', 'base64').toString();
    if (login.startsWith('nobody')) return socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    note(url, login);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    splice(socket, upstream);
  });
  return listen(t, server);
}

/** The same, in SOCKS5. */
export function socksProxy(t, { upstream, note }) {
  const greet = async (socket) => {
    const exchange = async (...bytes) => {
      socket.write(Buffer.from(bytes));
      return (await once(socket, 'data'))[0];
    };
    const field = (message, at) => message.toString('utf8', at + 1, at + 1 + message[at]);
    const hasLogin = (await exchange()).subarray(2).includes(2);
    const login = hasLogin && (await exchange(5, 2));
    const request = await exchange(...(login ? [1, 0] : [5, 0]));
    const host = request[3] === 3 ? field(request, 4) : request.subarray(4, 8).join('.');
    note(
      `${host}:${request.readUInt16BE(request.length - 2)}`,
      login ? `${field(login, 1)}:${field(login, 2 + login[1])}` : '',
    );
    socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    splice(socket, upstream);
  };
  return listen(t, createServer(greet));
}
