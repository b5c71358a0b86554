import { quoted } from '../base/text.js';
import type { Authorize } from '../model/authorize.js';
import { GatewayError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import type { Route } from '../model/route.js';
import { portAt } from '../table/resolve.js';
import { routesThroughServices } from '../table/spellings.js';
import type { Table } from '../table/table.js';
import { normalizeTarget, splitQuery } from '../url/normalize.js';
import { restForms } from '../url/path-forms.js';
import type { RequestContext } from './context.js';
import type { Step } from './pipeline.js';

/** Whether the client of `context` may use a route. */
export type MayUse = (context: RequestContext, route: Route) => Promise<boolean>;

/** Each reading that differs: the path as it is forwarded, as it was sent, and as a backend may take it. */
function readingsOf(route: Route): Set<string> {
  const target = normalizeTarget(route.rest);
  if (!route.rest.startsWith('/')) return new Set([target]);
  const [, query] = splitQuery(target);
  return new Set([target, route.rest, ...restForms(route).map((path) => path + query)]);
}

/**
 * Asks a program's own `authorize` about every way to describe a request, so that no spelling or route goes round a rule.
 * What goes wrong in it is logged, and is not for the client to read.
 */
export function askingWith(authorize: Authorize, table: Table, logger: Logger): MayUse {
  async function ask({ client, origin, admission }: RequestContext, route: Route, path: string): Promise<boolean> {
    const { kind, namespace, name, action } = route;
    const question = {
      kind,
      namespace,
      name,
      action,
      port: portAt(table, route),
      method: client.method,
      path,
      headers: client.headers,
      address: origin?.address ?? client.address,
      user: admission?.user,
      request: client.mounted?.request,
    };
    try {
      return (await authorize(question)) === true;
    } catch (error) {
      if (error instanceof GatewayError) throw error;
      logger.error({ err: error }, 'the authorize option threw');
      throw new GatewayError('InternalError', "access could not be checked; the gateway's log says why");
    }
  }

  return async (context, route) => {
    const readings = readingsOf(route);
    for (const each of [route, ...routesThroughServices(table, route)])
      for (const path of readings) if (!(await ask(context, each, path))) return false;
    return true;
  };
}

export function forbiddenRoute({ kind, id, namespace }: Route): GatewayError {
  return new GatewayError('Forbidden', `${kind} ${quoted(id)} is forbidden in namespace ${quoted(namespace)}`);
}

export function authorizeStep(mayUse: MayUse): Step {
  return (context) => {
    const { route } = context;
    return route && mayUse(context, route).then((allowed) => (allowed ? undefined : forbiddenRoute(route)));
  };
}
