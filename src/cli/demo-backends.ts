import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { WebSocketServer } from 'ws';
import { ignoreError } from '../base/errors.js';

const MAX_ECHOED_BYTES = 64 * 1024;

const PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>slashgate demo</title>
<link rel="icon" href="data:,">
<style>:root { color-scheme: light dark } body { font: 16px/1.5 system-ui; max-width: 40rem; margin: 3rem auto; padding: 0 1rem }</style>
<h1>Hello through slashgate</h1>
<p>This backend knows nothing of the gateway. Its link to <a href="/about">/about</a> is root-relative, and still works.</p>
<p>Its WebSocket says: <output id="said">nothing yet</output></p>
<script>
  const socket = new WebSocket(new URL('socket', location.href.replace(/^http/, 'ws')));
  socket.onopen = () => socket.send('hello from the page');
  socket.onmessage = ({ data }) => (document.getElementById('said').textContent = data);
</script>
</html>
`;

async function textOf(request: IncomingMessage): Promise<string> {
  let body = '';
  for await (const chunk of request.setEncoding('utf8')) if (body.length < MAX_ECHOED_BYTES) body += chunk;
  return body;
}

/** Answers with the request as it arrived. */
const echo: RequestListener = (request, response) => {
  const { method, url: target, headers } = request;
  textOf(request).then((body) => {
    response
      .setHeader('Content-Type', 'application/json')
      .end(`${JSON.stringify({ method, target, headers, body }, null, 2)}\n`);
  }, ignoreError);
};

const page: RequestListener = ({ url = '' }, response) => {
  const body = url.startsWith('/about')
    ? '<!doctype html><title>About</title><p>Still behind the gateway. <a href="/">Back</a>'
    : PAGE;
  response.setHeader('Content-Type', 'text/html; charset=utf-8').end(body);
};

/** Its `/healthz` fails from a POST to `/fail` until one to `/recover`. */
function flaky(): RequestListener {
  let healthy = true;
  return ({ method, url }, response) => {
    if (method === 'POST' && (url === '/fail' || url === '/recover')) healthy = url === '/recover';
    response.statusCode = url === '/healthz' && !healthy ? 500 : 200;
    response.end(healthy ? 'flaky is healthy\n' : 'flaky now fails its probes\n');
  };
}

function withWebSocketEcho(server: Server): Server {
  new WebSocketServer({ server, maxPayload: 1 << 20 }).on('connection', (socket) => {
    socket.on('error', ignoreError).on('message', (data, binary) => socket.send(data, { binary }));
  });
  return server;
}

export const DEMO_BACKENDS = {
  echo: (): Server => withWebSocketEcho(createServer(echo)),
  ws: (): Server =>
    withWebSocketEcho(
      createServer((_, response) =>
        response.writeHead(426, { Upgrade: 'websocket' }).end('This is a WebSocket echo.\n'),
      ),
    ),
  page: (): Server => withWebSocketEcho(createServer(page)),
  flaky: (): Server => createServer(flaky()),
};

export async function listenOn(server: Server, host: string, port: number): Promise<number> {
  await once(server.listen(port, host), 'listening');
  return (server.address() as AddressInfo).port;
}
