// A gateway inside each kind of server, behind the same driver as one with a port of its own.
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import Fastify from 'fastify';
import { createGateway } from 'slashgate';
import slashgate from 'slashgate/fastify';
import { rig } from './rig.js';
import { listen } from './wire.js';

const appsOwn = (_, response) => response.end('the app');

/** Each resolves to a gateway and a server that answers `the app` to what is not a route. `prepare` gets the app first. */
const HOSTS = {
  async 'node:http'({ mountPath, tls, ...options }) {
    const gateway = await createGateway({ mountPath, ...options });
    const server = tls ? https.createServer(tls) : http.createServer();
    server.on('request', (request, response) => gateway.handle(request, response, () => appsOwn(request, response)));
    return { gateway, server: server.on('upgrade', gateway.upgrade) };
  },
  async 'node:http2'(options) {
    const gateway = await createGateway(options);
    return { gateway, server: http2.createServer(gateway.handle) };
  },
  async Express({ mountPath, tls, ...options }, prepare) {
    const gateway = await createGateway({ mountPath, ...options });
    const app = (await import('express')).default();
    await prepare?.(app);
    app.use(mountPath ?? '/', gateway.handle).use(appsOwn);
    const server = tls ? https.createServer(tls, app) : http.createServer(app);
    return { gateway, server: server.on('upgrade', gateway.upgrade) };
  },
  async Fastify({ mountPath, tls, ...options }, prepare) {
    const app = Fastify({ https: tls });
    await prepare?.(app);
    await app.register(slashgate, { prefix: mountPath, ...options });
    app.all('/*', () => 'the app');
    await app.ready();
    return { gateway: app.slashgate, server: app.server };
  },
};

export const HTTP1_HOSTS = ['node:http', 'Express', 'Fastify'];

export function mountedRig(t, host, { prepare, ...options } = {}) {
  const create = async ({ listen: _, ...given }) => {
    const { gateway, server } = await HOSTS[host](given, prepare);
    const url = `${given.tls ? 'https' : 'http'}://127.0.0.1:${await listen(t, server)}`;
    return Object.assign(gateway, { url, server });
  };
  // Otherwise a sign-in would be stored in the state directory of whoever runs the tests.
  return rig(t, { sessionStore: 'memory', ...options, create });
}
