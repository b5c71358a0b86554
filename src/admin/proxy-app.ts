// The status page's routes for the port of `slashgate proxy`. Nothing listens here: requests are handed in.
import type { FastifyInstance } from 'fastify';
import { GatewayError } from '../model/errors.js';
import type { AdminContext } from './admin-context.js';
import { createApp } from './app.js';
import { addRequestRoutes } from './request-routes.js';
import { addStatusRoutes } from './status-routes.js';

const FOR_THE_OWNER =
  'requests, events and probes are shown here only at localhost, with a loopback --address and no --admin-token-file; otherwise use --admin-listen';

/** A guest may use the port, but may be somebody else than the proxy's owner, and so sees nothing of others' doings. */
export function proxyPageApp(admin: AdminContext, isGuest: boolean): FastifyInstance {
  const context: AdminContext = { ...admin, site: (host = '') => ({ ...admin.site(), host }) };
  const app = createApp(context);
  if (isGuest) {
    app.addHook('onRequest', async ({ routeOptions: { url } }) => {
      if (url === undefined || url === '/page/events' || url === '/page/probe')
        throw new GatewayError('Forbidden', FOR_THE_OWNER);
    });
  } else addRequestRoutes(app, context);
  addStatusRoutes(app, context, '.slashgate/');
  return app;
}
