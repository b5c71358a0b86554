// The rows of ../kubeconfig.test.js that need a server beyond loopback, a pod's files, or no server at all.
import { deepEqual, equal } from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ROOT, run } from '../../support/cli.js';
import { apiServer, ca, compareWithKubectl, kubeconfig } from '../../support/kubeconfigs.js';
import { tempFile, tempFolder } from '../../support/rig.js';

equal(process.env.SLASHGATE_IN_NAMESPACE, '1', 'run this through in-namespace.sh');

const HOST = '192.0.2.10';

const byAddress =
  (noProxy, isProxied) =>
  ({ proxies, port }) => ({
    env: { HTTPS_PROXY: `http://${proxies.http}`, NO_PROXY: noProxy.replace('PORT', port) },
    via: isProxied && `http ${HOST}`,
  });

/** Only the proxy can resolve this name. */
const byName =
  (noProxy, isProxied) =>
  ({ proxies, port }) => ({
    cluster: { server: `https://api.cluster.test:${port}` },
    env: { HTTPS_PROXY: `http://${proxies.http}`, NO_PROXY: noProxy.replace('PORT', port) },
    sees: { authorization: 'Bearer SECRET', serverName: 'api.cluster.test' },
    ...(isProxied ? { via: 'http api.cluster.test' } : { fails: /getaddrinfo .* api.cluster.test/ }),
  });

const noProxyRows = (makeRow, lists, isProxied) =>
  Object.fromEntries(
    lists.map((list) => [
      `NO_PROXY=${list} ${isProxied ? 'does not exempt' : 'exempts'} the server`,
      makeRow(list, isProxied),
    ]),
  );

compareWithKubectl(
  {
    HTTPS_PROXY: ({ proxies }) => ({
      env: { HTTPS_PROXY: `http://ann:pass@${proxies.http}` },
      via: `http ${HOST} ann:pass`,
    }),
    'https_proxy with no scheme': ({ proxies }) => ({
      env: { HTTPS_PROXY: '', https_proxy: proxies.http },
      via: `http ${HOST}`,
    }),
    'upper case outranks lower': ({ proxies }) => ({
      env: {
        HTTPS_PROXY: `socks5h://${proxies.socks}`,
        https_proxy: proxies.http,
        NO_PROXY: 'other.test',
        no_proxy: '*',
      },
      via: `socks ${HOST}`,
    }),
    no_proxy: ({ proxies }) => ({ env: { HTTPS_PROXY: proxies.http, no_proxy: HOST } }),
    'HTTP_PROXY and ALL_PROXY are not for https://': ({ proxies }) => ({
      env: { HTTP_PROXY: proxies.http, ALL_PROXY: proxies.http },
    }),
    'HTTPS_PROXY is not for http://': ({ proxies, plain }) => ({
      cluster: { server: `http://${plain}` },
      env: { HTTPS_PROXY: proxies.http },
      sees: { cleartext: true },
    }),
    'HTTP_PROXY is for http://': ({ proxies, plain }) => ({
      cluster: { server: `http://${plain}` },
      env: { HTTP_PROXY: `http://nobody:SECRET@${proxies.http}` },
      fails: /the proxy .* answered 407/,
    }),
    'proxy-url outranks the variables': ({ proxies }) => ({
      cluster: { 'proxy-url': `socks5://${proxies.socks}` },
      env: { HTTPS_PROXY: proxies.http, NO_PROXY: HOST },
      via: `socks ${HOST}`,
    }),
    ...noProxyRows(byAddress, ['*', `a.test, ${HOST} ,`, '192.0.2.9/24', `${HOST}:PORT`], false),
    ...noProxyRows(
      byAddress,
      [`192.0.2.0/29,192.0.2.1,${HOST}:1,.10,2.10,192.0.2.*,192.0.2.0/99,2001:db8::/32,::/0`],
      true,
    ),
    ...noProxyRows(byName, ['cluster.test', '.CLUSTER.test', '*.test', 'api.cluster.test:PORT'], false),
    ...noProxyRows(byName, ['luster.test,.api.cluster.test,api.cluster.test:1,0.0.0.0/0,.'], true),

    'an empty kubeconfig': () => ({
      files: { '.kube/config': '' },
      fails: /config has no current context; give another/,
    }),
    'no current-context': ({ config }) => ({
      files: { '.kube/config': { ...config(), 'current-context': '' } },
      fails: /it has main$/,
    }),
    'a context with no cluster': ({ config }) => ({
      files: { '.kube/config': { ...config(), clusters: [] } },
      fails: /no server for the cluster "main"/,
    }),
    'KUBECONFIG names no file that exists': () => ({
      env: { KUBECONFIG: 'nope' },
      fails: /no file of KUBECONFIG exists: "nope"/,
    }),
    'no kubeconfig': ({ home }) => ({
      env: { HOME: `${home}/work` },
      fails: /no kubeconfig was found and this is not a pod/,
    }),
  },
  HOST,
);

test("a pod's service account is used when no kubeconfig names a server", async (t) => {
  const api = await apiServer(t, { host: HOST });
  const varRun = tempFolder(t);
  const account = join(varRun, 'secrets/kubernetes.io/serviceaccount');
  mkdirSync(account, { recursive: true });
  for (const [name, content] of Object.entries({ token: 'of-pod', 'ca.crt': ca.cert, namespace: 'shop' }))
    writeFileSync(join(account, name), content);
  const inPod = (command, KUBECONFIG) =>
    run(t, ['unshare', '--mount', 'sh', '-c', 'mount --bind "$0" /var/run && exec "$@"', varRun, ...command], {
      env: { HOME: varRun, KUBECONFIG, KUBERNETES_SERVICE_HOST: HOST, KUBERNETES_SERVICE_PORT: `${api.port}` },
    });
  const program = `import { ClusterApi } from ${JSON.stringify(`${ROOT}dist/kube/cluster-api.js`)};
    const api = new ClusterApi({});
    await api.get('/api/v1/namespaces/' + api.namespace + '/pods');`;
  const file = (context) =>
    tempFile(t, 'config', JSON.stringify(kubeconfig(api.cluster, { token: 'of-file' }, context)));
  for (const [KUBECONFIG, token, namespace] of [
    ['', 'of-pod', 'shop'],
    [tempFile(t, 'empty', ''), 'of-pod', 'shop'],
    [file(), 'of-file', 'shop'],
    [file({ namespace: 'blog' }), 'of-file', 'blog'],
  ]) {
    const wanted = { authorization: `Bearer ${token}`, path: `/api/v1/namespaces/${namespace}/pods` };
    const { code, err } = await inPod([process.execPath, '--input-type=module', '-e', program], KUBECONFIG);
    deepEqual([code, err, api.calls.splice(0)], [0, '', [wanted]]);
    await inPod(['kubectl', 'get', '--raw', '/version'], KUBECONFIG);
    deepEqual(api.calls.splice(0), [{ authorization: wanted.authorization }]);
    await inPod(['kubectl', 'create', 'configmap', 'a'], KUBECONFIG);
    equal(api.calls.splice(0).at(-1).path, `/api/v1/namespaces/${namespace}/configmaps`);
  }
});
