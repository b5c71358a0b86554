// The status page on the port of `slashgate proxy`, with a real pod behind port-forward.
import { deepEqual } from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { launch, MAIN } from '../../support/cli.js';
import { findsTheFailure, shop } from '../../support/inspecting.js';
import { Namespace } from '../../support/lab.js';

const NS = 'inspected';
let namespace;

before(async () => {
  namespace = await Namespace.create(NS);
  await namespace.deploy('shop', `require('node:http').createServer(${shop}).listen(process.env.PORT)`);
});
after(() => namespace.remove());

async function proxy(t, ...flags) {
  const child = launch(t, [process.execPath, MAIN, 'proxy', '--port=0', ...flags]);
  const [, port] = await child.untilOutput(/^Starting to serve on \S+:(\d+)\n/, 60_000);
  return `http://127.0.0.1:${port}`;
}

test('through proxy, a failing POST is found in three clicks, copied and replayed', async (t) => {
  const url = await proxy(t);
  const appUrl = `${url}/api/v1/namespaces/${NS}/services/shop:http/proxy`;
  await findsTheFailure(t, { pageUrl: url, appUrl, key: `${NS}/shop` });
});

test('beyond loopback, the page lists the services and shows no request', async (t) => {
  const url = await proxy(t, '--address', '0.0.0.0');
  const statusOf = async (path) => (await fetch(`${url}/.slashgate/${path}`)).status;
  deepEqual([await statusOf('page/listing'), await statusOf('api/v1/requests')], [200, 403]);
});
