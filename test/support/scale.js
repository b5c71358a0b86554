// Large manifests, for tests and for bench/scale.js.
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

/**
 * In each namespace, the user `editorN` is bound to `edit`. That aggregates `view`, as in Kubernetes, which aggregates
 * a role for each namespace. The first namespace is `default`, and only the last role names the service `web`.
 */
export function aggregatedRbac(count) {
  const object = (kind, metadata, rest) => ({ apiVersion: 'rbac.authorization.k8s.io/v1', kind, metadata, ...rest });
  const gathers = (name) => ({
    aggregationRule: { clusterRoleSelectors: [{ matchLabels: { 'aggregate-to': name } }] },
  });
  const role = (i) => {
    const resourceNames = [i === count - 1 ? 'web:http' : `app${i}`];
    const rules = [{ apiGroups: [''], resources: ['services/proxy'], verbs: ['get'], resourceNames }];
    return object('ClusterRole', { name: `read${i}`, labels: { 'aggregate-to': 'view' } }, { rules });
  };
  const binding = (i) =>
    object(
      'RoleBinding',
      { namespace: i === 0 ? 'default' : `n${i}`, name: 'edit' },
      { roleRef: { kind: 'ClusterRole', name: 'edit' }, subjects: [{ kind: 'User', name: `editor${i}` }] },
    );
  return [
    object('ClusterRole', { name: 'edit' }, gathers('edit')),
    object('ClusterRole', { name: 'view', labels: { 'aggregate-to': 'edit' } }, gathers('view')),
    ...times(count, role),
    ...times(count, binding),
  ];
}

/** The service `web`, with endpoints on `count` loopback addresses beyond 127.0.0.1, and on `more`. */
export function endpointsAt(count, port, more = [], spec = {}) {
  const addresses = [...times(count, (i) => `127.1.${Math.floor(i / 250)}.${(i % 250) + 1}`), ...more];
  return [
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'web' },
      spec: { ports: [{ name: 'http', port: 80 }], ...spec },
    },
    {
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { name: 'web', labels: { 'kubernetes.io/service-name': 'web' } },
      ports: [{ name: 'http', port }],
      endpoints: addresses.map((address) => ({ addresses: [address] })),
    },
  ];
}
