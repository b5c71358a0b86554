// Usage: in-cluster node service-load.js NAMESPACE SERVICE PATH TOKEN, with the service's CA in NODE_EXTRA_CA_CERTS
// Stands in for kube-proxy and its clients: a new connection goes to one of the service's ready addresses, and an open
// one stays where it is. It prints each address at its first reply, and on SIGTERM the count of each outcome.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';

const MAX_REQUESTS = 30_000;
const [namespace, service, path, token] = process.argv.slice(2);

const selector = `kubernetes.io/service-name=${service}`;
const format = 'jsonpath={.ports[0].port} {.endpoints[?(@.conditions.ready==true)].addresses[0]}{"\\n"}';
const watch = spawn('kubectl', ['get', 'endpointslices', '-n', namespace, '-l', selector, '-w', '-o', format]);
let port;
let ready;
const lines = createInterface(watch.stdout).on('line', (line) => ([port, ...ready] = line.trim().split(' ')));
await once(lines, 'line');

let turn = 0;
class ServiceAgent extends https.Agent {
  createConnection({ servername }) {
    if (ready.length === 0) throw new Error('no ready address');
    return tls.connect(port, ready[turn++ % ready.length], { servername });
  }
}

const answered = new Set();
async function send(agent, method) {
  const headers = { authorization: `Bearer ${token}` };
  const request = https.request({ host: `${service}.${namespace}.svc`, path, method, agent, headers });
  const [reply] = await once(request.end(method === 'POST' ? 'body' : undefined), 'response');
  const { remoteAddress } = reply.socket;
  if (!answered.has(remoteAddress)) console.log(`reply from ${remoteAddress}`);
  answered.add(remoteAddress);
  return `${reply.statusCode} ${await text(reply)}`;
}

const outcomes = {};
let left = MAX_REQUESTS;
process.on('SIGTERM', () => (left = 0));
async function client(method, keepAlive) {
  for (const agent = new ServiceAgent({ keepAlive }); left-- > 0; await sleep(20)) {
    const outcome = await send(agent, method).catch((error) => error.message);
    outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
  }
}
await Promise.all(['GET', 'POST'].flatMap((method) => [client(method, true), client(method, false)]));
watch.kill();
console.log(JSON.stringify(outcomes));
