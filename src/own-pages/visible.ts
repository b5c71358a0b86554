import type { Gate } from '../access/gate.js';
import { linksTo, type ServiceLinks, type Site } from '../api/links.js';
import { nextSlice, sliceIsOver } from '../base/pacer.js';
import type { User } from '../model/identity.js';
import type { Route } from '../model/route.js';
import type { LiveService } from '../table/live-service.js';
import { hostRoute } from '../url/hostname.js';

/** A cluster is asked about this many single ports for one index at most. The rest are left out. */
const MAX_REVIEWS = 200;

/** Leaves out the ports that a program's own `authorize` refuses. */
export async function* allowedBy(
  mayUse: (route: Route) => Promise<boolean>,
  services: AsyncIterable<ServiceLinks>,
): AsyncGenerator<ServiceLinks> {
  for await (const { namespace, name, ports } of services) {
    const allowed: ServiceLinks['ports'] = [];
    for (const port of ports) {
      const route = hostRoute({ namespace, name, port: port.name || `${port.port}` }, '/');
      if (await mayUse(route).catch(() => false)) allowed.push(port);
    }
    if (allowed.length > 0) yield { namespace, name, ports: allowed };
  }
}

/** The links to the ports that the user may `get`. */
export async function* visibleTo(
  gate: Gate,
  user: User | undefined,
  services: readonly LiveService[],
  site: Site,
): AsyncGenerator<ServiceLinks> {
  const wholeNamespace = new Map<string, boolean>();
  let reviews = 0;
  for (const service of services) {
    if (sliceIsOver()) await nextSlice();
    const { namespace, name } = service.spec;
    const ports = linksTo(service, site);
    const all =
      wholeNamespace.get(namespace) ?? (await gate.mayGet(user, hostRoute({ namespace, name: '', port: '' }, '/')));
    wholeNamespace.set(namespace, all);
    const allowed = all ? ports : [];
    for (const port of all || reviews >= MAX_REVIEWS ? [] : ports) {
      const answer = gate.mayGet(user, hostRoute({ namespace, name, port: port.name || `${port.port}` }, '/'));
      if (answer instanceof Promise) reviews++;
      if (await answer) allowed.push(port);
    }
    if (all || allowed.length > 0) yield { namespace, name, ports: allowed };
  }
}
