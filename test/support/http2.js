import http2 from 'node:http2';
import { createRequire } from 'node:module';
import net from 'node:net';
import { ROOT } from './cli.js';
import { rig, secureRig } from './rig.js';
import { listen } from './wire.js';

/** For what must hold on both kinds of listener: a name, and the rig. */
export const LISTENERS = [
  ['prior knowledge', rig],
  ['TLS', secureRig],
];

export function connectHttp2(t, g, options) {
  const session = http2
    .connect(g.url, { ca: g.ca, maxSendHeaderBlockLength: 1 << 20, ...options })
    .on('error', () => {});
  t.after(() => session.destroy());
  return session;
}

/** Resolves when the stream closes, however it does. */
export async function request2(session, path, { body, ...headers } = {}) {
  const stream = session.request({ ':path': path, ':method': body ? 'POST' : 'GET', ...headers }).on('error', () => {});
  const reply = { body: '' };
  stream.on('response', (head, flags) => Object.assign(reply, { status: head[':status'], headers: head, flags }));
  stream.on('trailers', (trailers) => Object.assign(reply, { trailers }));
  stream.on('data', (data) => (reply.body += data)).end(body);
  await new Promise((resolve) => stream.on('close', resolve));
  return { ...reply, rstCode: stream.rstCode };
}

/** An HTTP/2 backend, over TLS if `options` has a `cert`. `seen` has each stream with its headers. */
export async function http2Backend(t, answer, options = {}) {
  const [seen, sessions] = [[], []];
  const server = options.cert ? http2.createSecureServer(options) : http2.createServer(options);
  server.on('session', (session) => sessions.push(session));
  server.on('stream', (stream, headers) => {
    seen.push({ stream: stream.on('error', () => {}), headers });
    answer(stream, headers);
  });
  const port = await listen(t, server);
  return { seen, sessions, port, url: `${options.cert ? 'grpcs' : 'h2c'}://127.0.0.1:${port}` };
}

/** Passes TCP on to `port`. Each of its `links` has the `near` and `far` socket, and can be frozen and thawed. */
export async function relay(t, port) {
  const links = [];
  const server = net.createServer({ allowHalfOpen: true }, (near) => {
    const far = net.connect({ port, host: '127.0.0.1', allowHalfOpen: true });
    near.on('error', () => far.destroy());
    far.on('error', () => near.destroy());
    t.after(() => far.destroy());
    const thaw = () => near.pipe(far).pipe(near);
    links.push({ near, far, thaw, freeze: () => [near.unpipe(far), far.unpipe(near)] });
    thaw();
  });
  return { links, port: await listen(t, server) };
}

/** Loaded on first use, since most tests of HTTP/2 need no gRPC. */
export function loadGrpc() {
  const require = createRequire(import.meta.url);
  const grpc = require('@grpc/grpc-js');
  const definition = require('@grpc/proto-loader').loadSync(`${ROOT}test/fixtures/echo.proto`);
  return { grpc, Echo: grpc.loadPackageDefinition(definition).test.Echo };
}

/** A real gRPC server. Resolves to its URL. */
export async function grpcBackend(t, options) {
  const { grpc, Echo } = loadGrpc();
  const server = new grpc.Server(options);
  server.addService(Echo.service, {
    Say: ({ request }, done) =>
      done(request.text === 'fail' ? { code: grpc.status.NOT_FOUND, details: 'no such' } : null, request),
    Chat: (call) => call.on('data', (message) => call.write(message)).on('end', () => call.end()),
  });
  t.after(() => server.forceShutdown());
  const port = await new Promise((resolve) =>
    server.bindAsync('127.0.0.1:0', grpc.ServerCredentials.createInsecure(), (_, bound) => resolve(bound)),
  );
  return `grpc://127.0.0.1:${port}`;
}

/** A real gRPC client that never repeats a call by itself. */
export function grpcClient(t, g, service = 'web') {
  const { grpc, Echo } = loadGrpc();
  const credentials = g.ca ? grpc.credentials.createSsl(Buffer.from(g.ca)) : grpc.credentials.createInsecure();
  const client = new Echo(`127.0.0.1:${g.port}`, credentials, {
    'grpc.default_authority': `${service}.default.localhost`,
    'grpc.ssl_target_name_override': 'localhost',
    'grpc.enable_http_proxy': 0,
    'grpc.enable_retries': 0,
  });
  t.after(() => client.close());
  return client;
}
