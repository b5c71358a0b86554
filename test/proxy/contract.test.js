// What must hold for every adapter in front and every transport behind, in every combination.
import { deepEqual, equal, ok } from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import { describe, test } from 'node:test';
import { authority } from '../support/certificates.js';
import { connectHttp2 } from '../support/http2.js';
import { HTTP1_HOSTS, mountedRig } from '../support/mounted.js';
import { P, rig, secureRig } from '../support/rig.js';
import { listen, until } from '../support/wire.js';

/** A client starts a request, and returns `upload` to write to, `finish(trailers)`, `leave()` and the `reply` so far. */
function overHttp1(_, g) {
  return (method, path, headers = {}) => {
    const upload = (g.ca ? https : http).request(g.url, { method, path: P + path, headers, ca: g.ca, agent: false });
    const reply = { chunks: [] };
    upload.on('error', () => Object.assign(reply, { over: true, whole: false })).flushHeaders();
    upload.on('response', (head) => {
      Object.assign(reply, { status: head.statusCode, headers: head.headers, source: head });
      head.on('data', (data) => reply.chunks.push(data)).on('error', () => {});
      head.on('close', () => Object.assign(reply, { over: true, whole: head.complete, trailers: head.trailers }));
    });
    const finish = (trailers = {}) => {
      upload.addTrailers(trailers);
      upload.end();
    };
    return { upload, reply, finish, leave: () => upload.destroy() };
  };
}

function overHttp2(t, g) {
  const session = connectHttp2(t, g);
  return (method, path, headers = {}) => {
    const options = { endStream: method === 'GET' || method === 'HEAD', waitForTrailers: method === 'POST' };
    const upload = session.request({ ':method': method, ':path': P + path, ...headers }, options).on('error', () => {});
    const reply = { chunks: [], source: upload };
    upload.on('response', (head) => Object.assign(reply, { status: head[':status'], headers: head }));
    upload.on('data', (data) => reply.chunks.push(data)).on('trailers', (trailers) => (reply.trailers = trailers));
    upload.on('close', () => Object.assign(reply, { over: true, whole: upload.rstCode === 0 }));
    const finish = (trailers = {}) => upload.on('wantTrailers', () => upload.sendTrailers(trailers)).end();
    return { upload, reply, finish, leave: () => upload.destroy() };
  };
}

const mountedIn = (host) => (t, options) => mountedRig(t, host, { ...options, set: 'web:forward-cookies=*' });
const CLIENTS = [
  ['HTTP/1.1', rig, overHttp1],
  ['HTTP/1.1 over TLS', secureRig, overHttp1],
  ['HTTP/2', rig, overHttp2],
  ['HTTP/2 over TLS', secureRig, overHttp2],
  ...HTTP1_HOSTS.map((host) => [`mounted in ${host}`, mountedIn(host), overHttp1]),
  ['mounted in node:http2', mountedIn('node:http2'), overHttp2],
];
const certificate = await (await authority()).issue();
const BACKENDS = {
  http: () => http.createServer(),
  https: () => https.createServer(certificate),
  h2c: () => http2.createServer(),
  grpcs: () => http2.createSecureServer(certificate),
};

const ended = async ({ reply }) => (await until('the end of the reply', () => reply.over)) && reply;
const bodyOf = ({ chunks }) => Buffer.concat(chunks);

/** Each gets `open` for the client's end, and `next()` for the backend's request and response. */
const CONTRACT = {
  async 'the target is normalized, and the headers are mapped both ways'({ open, next }) {
    const call = open('GET', '//a/../b?c', { 'x-forwarded-for': 'forged', 'slashgate-token': 'secret' });
    call.finish();
    const [{ url, headers }, response] = await next();
    response.writeHead(302, { location: '/in', 'set-cookie': ['a=1', 'b=2'] }).end();
    const reply = await ended(call);
    deepEqual([url, headers['x-forwarded-for'], headers['slashgate-token']], ['/b?c', '127.0.0.1', undefined]);
    deepEqual([reply.status, reply.headers.location, reply.headers['set-cookie']], [302, `${P}/in`, ['a=1', 'b=2']]);
  },

  async 'both heads come before their bodies, which stream at once and end in trailers'({ open, next }) {
    const call = open('POST', '/');
    const [request, response] = await next();
    response.flushHeaders();
    await until('the head alone', () => call.reply.status);
    request.on('end', () => response.addTrailers({ 'x-sum': request.trailers['x-sum'] })).pipe(response);
    const bytes = randomBytes(3 << 20);
    call.upload.write(bytes);
    await until('the echo', () => call.reply.chunks.reduce((sum, { length }) => sum + length, 0) === bytes.length);
    call.finish({ 'x-sum': '7' });
    const reply = await ended(call);
    deepEqual([reply.whole, bodyOf(reply).equals(bytes), reply.trailers['x-sum']], [true, true, '7']);
  },

  async 'announced trailers pass beside a length, where the sender speaks HTTP/2'({ open, next, speaksHttp2 }) {
    for (const body of ['hello', '']) {
      const headers = (side) => ({ trailer: 'x-sum', ...(speaksHttp2[side] && { 'content-length': body.length }) });
      const call = open('POST', '/', headers('client'));
      call.upload.write(body);
      call.finish({ 'x-sum': '7' });
      const [request, response] = await next();
      deepEqual([`${await request.toArray()}`, request.trailers['x-sum']], [body, '7']);
      response.writeHead(200, headers('backend')).addTrailers({ 'x-sum': '8' });
      response.end(body);
      const reply = await ended(call);
      deepEqual([reply.whole, `${bodyOf(reply)}`, reply.trailers?.['x-sum']], [true, body, '8']);
    }
  },

  async 'a small body is counted, and a HEAD keeps its length'({ open, next, g }) {
    open('PUT', '/', { 'content-length': 5 }).upload.end('hello');
    const [request, response] = await next();
    deepEqual([`${await request.toArray()}`, await g.metric('slashgate_received_bytes_total')], ['hello', 5]);
    response.end();
    const call = open('HEAD', '/');
    call.finish();
    (await next())[1].writeHead(200, { 'content-length': 9 }).end();
    const reply = await ended(call);
    deepEqual([reply.whole, reply.headers['content-length'], reply.chunks], [true, '9', []]);
  },

  async 'a reply that is cut off does not look whole'({ open, next }) {
    const call = open('GET', '/');
    call.finish();
    const [, response] = await next();
    response.write('part');
    await until('the first part', () => call.reply.chunks.length > 0);
    response.destroy(new Error('cut'));
    equal((await ended(call)).whole, false);
  },

  async 'a client that leaves is a 499, and its backend is told'({ open, next, g }) {
    const call = open('POST', '/');
    call.upload.write('half');
    const [request, response] = await next();
    request.on('error', () => {}).resume();
    call.leave();
    await once(response, 'close');
    ok(request.aborted);
    equal(await g.metric('slashgate_requests_total{namespace="default",service="web",code="499"}'), 1);
  },
};

for (const [client, start, connect] of CLIENTS) {
  for (const [scheme, createServer] of Object.entries(BACKENDS)) {
    describe(`${client} to ${scheme}`, () => {
      for (const [promise, check] of Object.entries(CONTRACT)) {
        test(promise, async (t) => {
          const seen = [];
          const server = createServer().on('request', (...pair) => seen.push(pair));
          const g = await start(t, { service: `web=${scheme}://127.0.0.1:${await listen(t, server)}` });
          const speaksHttp2 = { client: connect === overHttp2, backend: !scheme.startsWith('http') };
          await check({ g, speaksHttp2, open: connect(t, g), next: () => until('a request', () => seen.shift()) });
        });
      }
    });
  }
}
