import { andThen, type MaybePromise } from '../../base/promises.js';
import { quoted } from '../../base/text.js';
import { GatewayError } from '../../model/errors.js';
import type { Authorizer } from '../../model/identity.js';
import type { Table } from '../../table/table.js';
import type { Decision, Step } from '../pipeline.js';
import type { PodAccess } from './pod-access.js';

/**
 * Port-forward reaches what listens only on a pod's localhost, and the app takes it for a local caller. The cluster's
 * `services/proxy` and `pods/proxy` allow neither, so the gateway lends its own right only to users who have it too.
 */
export function portForwardRightStep(cluster: Authorizer, table: Table, podAccess: PodAccess): Step {
  return (context): MaybePromise<Decision> => {
    const { route, admission } = context;
    if (!route || !admission) return undefined;
    const { kind, namespace, name, id, action } = route;
    if ((table[kind].get(namespace, name)?.spec.source ?? 'cluster') !== 'cluster') return undefined;
    // A service's request may go to any of its pods.
    const names = [kind === 'pods' ? name : ''];
    const wanted = { verb: 'create', resource: 'pods', subresource: 'portforward', namespace, names } as const;
    return andThen(cluster.allows(admission.user, wanted), (isAllowed) => {
      if (isAllowed || (action === 'proxy' && podAccess.keepOffPortForward(context))) return undefined;
      const what = `cannot create resource "pods/portforward" in API group "" in the namespace ${quoted(namespace)}`;
      const why = "this goes over port-forward, which also reaches a pod's localhost";
      const message = `${kind} ${quoted(id)} is forbidden: User ${quoted(admission.user.name)} ${what}; ${why}`;
      return new GatewayError('Forbidden', message, { name: id, kind });
    });
  };
}
