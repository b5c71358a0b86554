import type { FastifyInstance, FastifyReply } from 'fastify';
import { sortedByName } from '../api/links.js';
import { quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import { JSON_TYPE, jsonArray, jsonObject } from '../render/json-pieces.js';
import type { LivePod } from '../table/live-pod.js';
import { type AdminContext, refuseIfReadOnly } from './admin-context.js';
import { sendLongReply } from './app.js';
import { type PodView, podView, serviceView } from './views.js';

interface Addressed {
  Params: { namespace: string; name: string };
  Querystring: { wait?: string };
}

function within<T extends { spec: Addressed['Params'] }>(all: T[], namespace: string | undefined): Promise<T[]> {
  return sortedByName(all.filter(({ spec }) => namespace === undefined || spec.namespace === namespace));
}

function found<T>(kind: 'services' | 'pods', { namespace, name }: Addressed['Params'], value: T | undefined): T {
  if (value) return value;
  throw new GatewayError('NotFound', `${kind} ${quoted(name)} not found in namespace ${quoted(namespace)}`, {
    name,
    kind,
  });
}

/** `/api/v1/…` on the admin listener: the lists, single objects, and `drain` and `resume`. */
export function addStateRoutes(app: FastifyInstance, context: AdminContext): void {
  const { table, supervisor, events, site, traffic } = context;
  const writes = refuseIfReadOnly(context);
  const podAt = (params: Addressed['Params']): LivePod =>
    found('pods', params, table.pods.get(params.namespace, params.name));
  const viewOf = async (pod: LivePod): Promise<PodView> =>
    podView(pod, supervisor.monitor(pod.spec.id), await traffic());
  const sendList = <T>(reply: FastifyReply, kind: string, items: T[], view?: (item: T) => object): FastifyReply => {
    const list = { kind: `${kind}List`, apiVersion: 'v1', metadata: {}, items: jsonArray(items, view) };
    return sendLongReply(reply, context, JSON_TYPE, jsonObject(list));
  };

  for (const scope of ['/api/v1', '/api/v1/namespaces/:namespace']) {
    type Scoped = { Params: { namespace?: string } };
    app.get<Scoped>(`${scope}/services`, async ({ params }, reply) => {
      const services = await within(table.services.all(), params.namespace);
      const trafficSite = site();
      return sendList(reply, 'Service', services, (service) => serviceView(service, table, trafficSite));
    });
    app.get<Scoped>(`${scope}/pods`, async ({ params }, reply) => {
      const report = await traffic();
      const pods = await within(table.pods.all(), params.namespace);
      return sendList(reply, 'Pod', pods, (pod) => podView(pod, supervisor.monitor(pod.spec.id), report));
    });
    app.get<Scoped>(`${scope}/events`, ({ params: { namespace } }, reply) =>
      sendList(
        reply,
        'Event',
        events.list().filter(({ involvedObject }) => namespace === undefined || involvedObject.namespace === namespace),
      ),
    );
  }

  app.get<Addressed>('/api/v1/namespaces/:namespace/services/:name', ({ params }) =>
    serviceView(found('services', params, table.services.get(params.namespace, params.name)), table, site()),
  );
  app.get<Addressed>('/api/v1/namespaces/:namespace/pods/:name', ({ params }) => viewOf(podAt(params)));

  app.post<Addressed>('/api/v1/namespaces/:namespace/pods/:name/drain', writes, async ({ params, query }) => {
    const pod = podAt(params);
    const preStop = supervisor.drain(pod.spec);
    await supervisor.applied();
    if (query.wait === undefined || query.wait === 'false') return viewOf(pod);
    await preStop;
    await context.whenPodIdle(pod.spec.id);
    return viewOf(pod);
  });

  app.post<Addressed>('/api/v1/namespaces/:namespace/pods/:name/resume', writes, async ({ params }) => {
    const pod = podAt(params);
    supervisor.resume(pod.spec);
    await supervisor.applied();
    return viewOf(pod);
  });
}
