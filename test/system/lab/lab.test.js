// The other files here prove nothing if they can reach a pod without the API server.
import { equal, rejects } from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { test } from 'node:test';
import { Namespace, output } from '../../support/lab.js';

test("a pod is reached from the node and through the API server, and not from the tests' network", async (t) => {
  const space = await Namespace.create('lab');
  t.after(() => space.remove());
  await space.deploy('web', () => {
    require('node:http')
      .createServer((_, reply) => reply.end(`$$ ${process.env.POD_NAME}`))
      .listen(process.env.PORT);
  });
  const [{ metadata, status }] = (await space.get('pods')).items;
  const get = `fetch('http://${status.podIP}:8080').then((reply) => reply.text()).then(console.log)`;
  equal(await output(['in-cluster', 'node', '-e', get]), `$$ ${metadata.name}\n`);
  await rejects(once(net.connect(8080, status.podIP), 'connect'), { code: 'ENETUNREACH' });

  const { kubeconfig } = await space.user('reader', { 'services/proxy': ['get'] });
  const asReader = (...args) => output(['kubectl', '--kubeconfig', kubeconfig, 'get', ...args]);
  equal(await asReader('--raw', '/api/v1/namespaces/lab/services/web:http/proxy/'), `$$ ${metadata.name}`);
  await rejects(asReader('pods'), /Forbidden/);
});
