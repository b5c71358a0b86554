import { once } from 'node:events';
import http2 from 'node:http2';
import { listen } from './wire.js';

export function connectHttp2(t, g) {
  const session = http2.connect(g.url, { ca: g.ca, maxSendHeaderBlockLength: 1 << 20 }).on('error', () => {});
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

/** An h2c backend. `seen` has each stream with its headers. */
export async function http2Backend(t, answer, options = {}) {
  const seen = [];
  const server = http2.createServer(options).on('stream', (stream, headers) => {
    seen.push({ stream: stream.on('error', () => {}), headers });
    answer(stream, headers);
  });
  return { seen, url: `h2c://127.0.0.1:${await listen(t, server)}`, session: () => once(server, 'session') };
}
