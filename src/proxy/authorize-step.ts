import { quoted } from '../base/text.js';
import type { Authorize } from '../model/authorize.js';
import { GatewayError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import type { Route } from '../model/route.js';
import { portAt } from '../table/resolve.js';
import type { Table } from '../table/table.js';
import { normalizeTarget } from '../url/normalize.js';
import type { RequestContext } from './context.js';
import type { Step } from './pipeline.js';

/** Whether the client of `context` may use a route. */
export type MayUse = (context: RequestContext, route: Route) => Promise<boolean>;

/** Asks a program's own `authorize`. What goes wrong in it is logged, and is not for the client to read. */
export function askingWith(authorize: Authorize, table: Table, logger: Logger): MayUse {
  return async ({ client, origin, admission }, route) => {
    const { kind, namespace, name, action, rest } = route;
    const question = {
      kind,
      namespace,
      name,
      action,
      port: portAt(table, route),
      method: client.method,
      path: normalizeTarget(rest),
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
  };
}

export function authorizeStep(mayUse: MayUse): Step {
  return (context) => {
    const { route } = context;
    if (!route) return undefined;
    const { kind, id, namespace } = route;
    return mayUse(context, route).then((allowed) =>
      allowed
        ? undefined
        : new GatewayError('Forbidden', `${kind} ${quoted(id)} is forbidden in namespace ${quoted(namespace)}`),
    );
  };
}
