// A word that is nearly one of the gateway's is an error, and no word of Kubernetes' or the user's own is.
import { deepEqual, equal, match, ok, rejects, throws } from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as kubernetes from '@kubernetes/client-node';
import { spellerOf } from '../../dist/base/near-miss.js';
import { checkVariables } from '../../dist/cli/variables.js';
import { readManifest } from '../../dist/discovery/manifests/manifest.js';
import { ROOT, serve, slashgate } from '../support/cli.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { pod, rig, service } from '../support/rig.js';
import { until } from '../support/wire.js';

const MODELS = { ...kubernetes };
const RBAC = 'rbac.authorization.k8s.io';
const JOB = { name: 'm', folder: '.', namespace: 'default', allowExec: true, maxAliasValues: 100, known: [] };
const TYPO = /did you mean|must be spelt|belongs on a container/;

function errorsIn(object) {
  const entries = [...readManifest(Buffer.from(JSON.stringify(object)), JOB)];
  return entries.filter(({ type }) => type === 'error').map(({ text }) => text);
}
const typosIn = (object) => errorsIn(object).filter((text) => TYPO.test(text));

test('a near miss is one slip away, or two in a long word, whatever its case and punctuation', () => {
  const spell = spellerOf(['port', 'ports', 'readinessProbe']);
  const cases = {
    port: ['port', 'prot', 'Port', 'por', 'pert', 'p\u200bort'],
    ports: ['ports', 'portss'],
    readinessProbe: ['readiness_probe', 'redinesProbe', 'raedinessPorbe'],
    undefined: ['', 'pr', 'path', 'livenessProbe', 'readinessGates', 'x'.repeat(100_000)],
  };
  for (const [meant, texts] of Object.entries(cases)) for (const text of texts) equal(`${spell(text)}`, meant, text);
});

test('a misspelt kind or API group is an error, and a foreign one is not', () => {
  for (const [apiVersion, kind, pattern] of [
    ['v1', 'Servcie', /kind: "Servcie" must be spelt Service$/],
    [undefined, 'Pods', /spelt Pod$/],
    ['v1', 'Endpoint', /spelt Endpoints$/],
    ['v1', 'list', /spelt List$/],
    ['apps/v1', 'Deploymnet', /spelt Deployment$/],
    ['serving.knative.dev/v1', 'Sevice', /spelt Service$/],
    [`${RBAC}/v1`, 'RoleBindings', /spelt RoleBinding$/],
    ['app/v1', 'Deployment', /apiVersion: "app" has no Deployment; did you mean apps\/v1\?/],
    ['apps/v1', 'Service', /did you mean v1\?/],
    ['core/v1', 'Pod', /did you mean v1\?/],
    ['serving.knatve.dev/v1', 'Service', /did you mean serving.knative.dev\/v1\?/],
    ['rbac.authorisation.k8s.io/v1', 'Role', /did you mean rbac.authorization.k8s.io\/v1\?/],
  ])
    match(errorsIn({ apiVersion, kind, metadata: { name: 'a' } }).join(), pattern);
  for (const [apiVersion, kind] of [
    ['monitoring.coreos.com/v1', 'ServiceMonitor'],
    ['example.com/v1', 'Servcie'],
    ['iam.aws.upbound.io/v1beta1', 'Role'],
    ['apps.kruise.io/v1beta1', 'StatefulSet'],
    ...['Route', 'Revision', 'Configuration', 'DomainMapping'].map((own) => ['serving.knative.dev/v1', own]),
  ])
    deepEqual(errorsIn({ apiVersion, kind, metadata: { name: 'a' } }), [], kind);
});

test("none of Kubernetes' own kinds is taken for a typo", () => {
  const models = Object.entries(MODELS).filter(([, model]) =>
    model?.attributeTypeMap?.some(({ name }) => name === 'apiVersion'),
  );
  ok(models.length > 150);
  for (const [model] of models) {
    const kind = model.replace(/^.*?V\d((alpha|beta)\d)?/, '');
    deepEqual(typosIn({ apiVersion: 'v1', kind }), [], kind);
  }
});

/** An object with every field that the API has for it, at every depth. */
function withEveryField(type) {
  const [, item] = /^Array<(.*)>$/.exec(type) ?? [];
  if (item) return [withEveryField(item)];
  const fields = MODELS[type]?.attributeTypeMap?.map((field) => [field.baseName, withEveryField(field.type)]);
  return fields ? Object.fromEntries(fields) : 'a';
}

const GROUPS = {
  v1: ['Service', 'Pod', 'Endpoints'],
  'apps/v1': ['Deployment', 'StatefulSet', 'DaemonSet'],
  'discovery.k8s.io/v1': ['EndpointSlice'],
  [`${RBAC}/v1`]: ['Role', 'ClusterRole', 'RoleBinding', 'ClusterRoleBinding'],
};

test("none of Kubernetes' own fields is taken for a typo", () => {
  ok(withEveryField('V1Pod').spec.containers[0].readinessProbe.httpGet.httpHeaders[0].value);
  for (const [apiVersion, kinds] of Object.entries(GROUPS))
    for (const kind of kinds) deepEqual(typosIn({ ...withEveryField(`V1${kind}`), apiVersion, kind }), [], kind);
});

test('a misspelt field that the gateway acts on is an error, in every kind and at every depth', () => {
  const probe = 'spec.containers.0.readinessProbe';
  for (const [kind, ...paths] of [
    ['Service', 'metadata.annotations', 'metadata.namespace', 'spec.selector', 'spec.ports.0.targetPort'],
    ['Pod', probe, `${probe}.periodSeconds`, `${probe}.httpGet.path`, 'status.podIP', 'spec.initContainers'],
    ['Deployment', 'spec.template.metadata.labels', 'spec.template.spec.containers.0.lifecycle.preStop'],
    ['EndpointSlice', 'endpoints.0.conditions.ready', 'ports.0.appProtocol'],
    ['Endpoints', 'subsets.0.notReadyAddresses'],
    ['ClusterRole', 'rules', 'aggregationRule.clusterRoleSelectors.0.matchLabels'],
    ['RoleBinding', 'subjects', 'subjects.0.namespace'],
  ]) {
    for (const path of paths) {
      const object = { ...withEveryField(`V1${kind}`), apiVersion: undefined, kind };
      const [field, ...above] = path.split('.').reverse();
      const parent = above.reduceRight((at, key) => at[key], object);
      const typo = field[1] + field[0] + field.slice(2);
      parent[typo] = parent[field];
      delete parent[field];
      match(typosIn(object).join(), new RegExp(`${typo}: is not a field here; did you mean ${field}\\?$`));
    }
  }
});

test("a probe at the wrong level, and a misspelt resource of a role, are errors; the user's own fields are none", () => {
  const probe = { readinessProbe: { tcpSocket: {} } };
  match(errorsIn(pod('a', 1, {}, probe)).join(), /spec.readinessProbe: belongs on a container/);
  const role = (...resources) => ({ kind: 'Role', metadata: { name: 'a' }, rules: [{ apiGroups: [''], resources }] });
  match(errorsIn(role('service/proxy')).join(), /did you mean services\/proxy\?/);
  deepEqual(errorsIn(role('nodes/proxy', 'pods', 'pods/portforward', 'pods/proxy', '*/proxy', '*')), []);
  deepEqual(errorsIn(pod('a', 1, { 'x-notes': 'a', constructor: 'a', env: [{ naem: 'a' }] })), []);
});

test('a misspelt annotation is an error, and those of others are not', () => {
  for (const key of ['slashgate.io/rate-limit', 'Slashgate/rateLimit', 'slashgte/rate-limit', 'slashgate-rate-limit'])
    match(errorsIn(service('web', {}, { [key]: '1/s' })).join(), /did you mean slashgate\/rate-limit\?$/, key);
  match(errorsIn(service('web', {}, { 'slashgate/rate-limt': '1/s' })).join(), /did you mean rate-limit\?$/);
  const annotated = (annotations) => ({ ...pod('a', 1), metadata: { name: 'a', annotations } });
  match(errorsIn(annotated({ 'slashgate.io/address': '::1' })).join(), /did you mean slashgate\/address\?$/);
  match(errorsIn(annotated({ 'slashgate/adress': '::1' })).join(), /did you mean slashgate\/address\?$/);
  match(errorsIn(annotated({ 'slashgate.io/rate-limit': '1/s' })).join(), /settings belong on the Service/);
  const foreign = { 'haproxy.org/rate-limit': '1', 'checksum/slashgate': 'a', 'slashgate.example.com/owner': 'a' };
  deepEqual([service('web', {}, foreign), annotated(foreign)].flatMap(errorsIn), []);
});

test('a reload or an apply with a near miss is refused, and the last state stays', async (t) => {
  const g = await rig(t, { objects: [service(), pod('a', 1)] });
  await rejects(g.save([service(), pod('a', 1, { livenesProbe: {} })]), /manifests.json:\d+: .*livenessProbe\?/);
  await rejects(g.gateway.apply({ ...service('api'), kind: 'Servcie' }), /must be spelt Service/);
  equal(g.gateway.services().length, 1);
});

test("a misspelt variable is an error that names the likely one, and not the variable's value", async (t) => {
  for (const [name, meant] of [
    ['SLASHGATE_TOKEN_FILE', 'SLASHGATE_TOKEN_AUTH_FILE'],
    ['SLASHGATE_AUTH_TOKEN_FILE', 'SLASHGATE_TOKEN_AUTH_FILE'],
    ['SLASHGATE_TOKEN_AUTH_FILE_PATH', 'SLASHGATE_TOKEN_AUTH_FILE'],
    ['SLASHGTE_TOKEN_AUTH_FILE', 'SLASHGATE_TOKEN_AUTH_FILE'],
    ['SLASH_GATE_TOKEN_AUTH_FILE', 'SLASHGATE_TOKEN_AUTH_FILE'],
    ['SLASHGATE_TOKENFILE', 'SLASHGATE_TOKEN_AUTH_FILE'],
    ['SLASHGATE_TOKEN_CSV', 'SLASHGATE_TOKEN_AUTH_FILE'],
    ['SLASHGATE_AUTHZ_MODE', 'SLASHGATE_AUTHORIZATION_MODE'],
    ['SLASHGATE_OIDC_PROVIDER_URL', 'SLASHGATE_OIDC_ISSUER_URL'],
    ['SLASHGATE_AUTH_MODE', 'SLASHGATE_AUTHORIZATION_MODE'],
    ['SLASHGATE_OIDC_ISSUER', 'SLASHGATE_OIDC_ISSUER_URL'],
    ['SLASHGATE_KUBE_CONFIG', 'SLASHGATE_KUBECONFIG'],
    ['SLASHGATE_LISTN', 'SLASHGATE_LISTEN'],
  ])
    throws(() => checkVariables({ [name]: 'a' }, []), new RegExp(`${name} is not .*did you mean .*${meant}\\b`));
  for (const command of [['serve', '--service=web=http://127.0.0.1:1'], ['proxy'], ['check'], ['get', 'pods']]) {
    const { code, err } = await slashgate(t, command, { env: { SLASHGATE_TOKEN_FILE: 'secret' } });
    deepEqual([code, /SLASHGATE_TOKEN_AUTH_FILE/.test(err), err.includes('secret')], [1, true, false], err);
  }
});

test("Kubernetes' variables, the gateway's own and the user's stay silent", async (t) => {
  const links = ['SERVICE_HOST', 'SERVICE_PORT', 'SERVICE_PORT_ADMIN', 'PORT', 'PORT_80_TCP', 'PORT_80_TCP_ADDR'];
  const ofRestarts = readFileSync(`${ROOT}src/health/restarter.ts`, 'utf8').match(/SLASHGATE_\w+/g);
  const names = [
    ...['', 'ADMIN_', 'OIDC_ISSUER_', 'ADMIN_LISTEN_'].flatMap((of) => links.map((link) => `SLASHGATE_${of}${link}`)),
    ...ofRestarts,
    ...['SERVER', 'TOKEN', 'CERTIFICATE_AUTHORITY', 'VERSION', 'IMAGE', 'URL', 'MY_DOMAIN'].map(
      (own) => `SLASHGATE_${own}`,
    ),
    'TOKEN_FILE',
  ];
  const env = { ...Object.fromEntries(names.map((name) => [name, 'a'])), SLASHGATE_TOKEN_FILE: '' };
  const { code, err } = await slashgate(t, ['check', '--service=web=http://127.0.0.1:1'], { env });
  deepEqual([code, err], [0, '']);
});

for (const command of ['serve', 'proxy']) {
  test(`${command}: a --set that matches no service of the cluster makes an event and a banner, until one comes`, async (t) => {
    const cluster = await FakeCluster.start(t);
    cluster.deploy('web', [1], { annotations: { 'slashgate.io/rate-limit': '1/s' } });
    const flags = ['web', 'wbe', 'shpo/web'].map((name) => `--set=${name}:rate-limit=9/s`);
    const g = await (command === 'proxy'
      ? cluster.proxyHere(t, [...flags, '--admin-listen', '127.0.0.1:0'])
      : serve(t, [...flags, '--cluster', '--kubeconfig', cluster.kubeconfig, '--via=auto']));
    await g.untilEvent('InvalidSetting', /^--set: there is no service "default\/wbe".*Did you mean default\/web\?/);
    await g.untilEvent('InvalidSetting', /"shpo\/web"/);
    await g.untilEvent('InvalidSetting', /did you mean slashgate\/rate-limit/);
    const alerts = async () => (await g.admin('/page/overview')).alerts;
    match((await alerts()).join('\n'), /^--set: .*"default\/wbe".*\n--set: .*"shpo\/web"[^\n]*$/);
    cluster.deploy('wbe', [1]);
    await until('the banner to go', async () => (await alerts()).length === 1);
    equal((await g.events('InvalidSetting')).filter(({ message }) => message.startsWith('--set')).length, 2);
  });
}
