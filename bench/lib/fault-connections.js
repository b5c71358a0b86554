import http2 from 'node:http2';
import net from 'node:net';
import tls from 'node:tls';
import grpc from '@grpc/grpc-js';
import { Pool } from 'undici';
import { hasLostPeer } from '../../dist/wire/reset.js';
import { summing } from './fault-bodies.js';
import { Echo } from './fault-echo.js';

const ignore = () => {};
/** Enough to reach both workers. */
const SESSIONS = 2;

/**
 * The clients' connections to one gateway, in each protocol. `http1` and `http2` send a request, and resolve to its
 * reply's status and checksum, or to undefined if the reply was visibly cut off. Nothing here repeats a request.
 */
export class Connections {
  #pool;
  #sessions = [];
  #turn = 0;
  #grpcClients = new Map();
  /** Node's client can miss a reset, as its server can, and would wait for ever on a worker that was killed. */
  #sweeps = setInterval(() => {
    for (const session of this.#sessions)
      if (!session.destroyed && !session.connecting && hasLostPeer(session.socket)) session.destroy();
  }, 1000);

  /** With `ca`, they use TLS. On a Unix socket there is only HTTP/1.1. */
  constructor({ port = 80, ca, socketPath }) {
    Object.assign(this, { port, ca, socketPath, url: `${ca ? 'https' : 'http'}://127.0.0.1:${port}` });
    this.secureContext = ca && tls.createSecureContext({ ca });
    this.#pool = new Pool(this.url, { connect: { secureContext: this.secureContext, socketPath } });
  }

  async http1({ method, path, headers, body }) {
    try {
      const reply = await this.#pool.request({ method, path, headers, body, idempotent: false });
      const sum = summing(reply.body);
      await new Promise((resolve, reject) => reply.body.on('end', resolve).on('error', reject));
      return { status: reply.statusCode, sum: sum() };
    } catch {
      return undefined;
    }
  }

  async http2({ method, path, headers, body }) {
    const session = this.session();
    const stream = session.request({ ':method': method, ':path': path, ...headers }).on('error', ignore);
    const sum = summing(stream);
    let status;
    let whole = false;
    stream.on('response', (head) => (status = head[':status'])).end(body);
    // Node also ends a stream that was reset with an error code, or that lost its connection.
    stream.on('end', () => (whole = !stream.rstCode && !session.destroyed));
    await new Promise((resolve) => stream.on('close', resolve));
    return whole && status ? { status, sum: sum() } : undefined;
  }

  session() {
    const turn = this.#turn++ % SESSIONS;
    const session = this.#sessions[turn];
    if (!session || session.closed || session.destroyed)
      this.#sessions[turn] = http2.connect(this.url, { secureContext: this.secureContext }).on('error', ignore);
    return this.#sessions[turn];
  }

  grpc(service) {
    if (!this.#grpcClients.has(service)) {
      const credentials = this.ca
        ? grpc.credentials.createSsl(Buffer.from(this.ca))
        : grpc.credentials.createInsecure();
      const options = {
        'grpc.default_authority': `${service}.default.localhost`,
        'grpc.ssl_target_name_override': 'localhost',
        'grpc.enable_http_proxy': 0,
        'grpc.enable_retries': 0,
        'grpc.use_local_subchannel_pool': 1,
      };
      this.#grpcClients.set(service, new Echo(`127.0.0.1:${this.port}`, credentials, options));
    }
    return this.#grpcClients.get(service);
  }

  /** A connection of its own. `tcp` is what carries `socket`, or the same. */
  raw({ localAddress, ALPNProtocols } = {}) {
    const { port, socketPath, secureContext } = this;
    const tcp = net.connect(socketPath ?? { port, host: '127.0.0.1', localAddress }).on('error', ignore);
    return {
      tcp,
      socket: this.ca ? tls.connect({ socket: tcp, secureContext, ALPNProtocols }).on('error', ignore) : tcp,
    };
  }

  async close() {
    clearInterval(this.#sweeps);
    for (const session of this.#sessions) session.destroy();
    for (const client of this.#grpcClients.values()) client.close();
    await this.#pool.destroy();
  }
}
