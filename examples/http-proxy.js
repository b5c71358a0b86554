// slashgate/url in an existing http-proxy server, so that requests and upgrades get the same target.
//   node examples/http-proxy.js 8080 web=http://127.0.0.1:3000
import { createServer, STATUS_CODES } from 'node:http';
import httpProxy from 'http-proxy';
import { GatewayError, normalizeTarget, parseRoute } from 'slashgate/url';

const [port, ...services] = process.argv.slice(2);
const backends = new Map(services.map((service) => service.split('=')));

const proxy = httpProxy.createProxyServer({ toProxy: true, prependPath: false });
// http-proxy merges the slashes inside a path, so the target is put back just before it is written.
for (const event of ['proxyReq', 'proxyReqWs']) {
  proxy.on(event, (outgoing, request) => Object.assign(outgoing, { path: request.url }));
}

/** The one place where a URL becomes a backend and a target. */
function optionsFor(request) {
  const route = parseRoute(request.url);
  const backend = route?.action === 'proxy' && backends.get(route.name);
  if (!backend) throw new GatewayError('NotFound', 'no such service');
  request.url = normalizeTarget(route.rest);
  return { target: backend };
}

const statusOf = (error) => (error instanceof GatewayError ? error.code : 503);

const server = createServer((request, response) => {
  const fail = (error) => (response.headersSent ? response.destroy() : response.writeHead(statusOf(error)).end());
  try {
    proxy.web(request, response, optionsFor(request), fail);
  } catch (error) {
    fail(error);
  }
});

server.on('upgrade', (request, socket, head) => {
  socket.on('error', () => socket.destroy());
  try {
    proxy.ws(request, socket, head, optionsFor(request), () => socket.destroy());
  } catch (error) {
    socket.end(`HTTP/1.1 ${statusOf(error)} ${STATUS_CODES[statusOf(error)]}\r\nConnection: close\r\n\r\n`);
  }
});

server.listen(Number(port), '127.0.0.1', () => console.log(`listening on http://127.0.0.1:${server.address().port}`));
