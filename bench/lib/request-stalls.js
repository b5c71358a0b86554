// How long the gateway's own work holds up a request. It counts CPU, so other programs on the machine add little.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';

const backend = http.createServer((request, response) => request.resume().on('end', () => response.end('ok')));
await once(backend.listen(0, '127.0.0.1'), 'listening');

/** The `--service` that the requests go to. */
export const STEADY = `steady=http://127.0.0.1:${backend.address().port}`;

/** The gateway's process, and its workers. */
const pidsOf = ({ pid }) => [
  pid,
  ...readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean),
];
const mainThreadMs = (pid) => readFileSync(`/proc/${pid}/task/${pid}/schedstat`, 'utf8').split(' ')[0] / 1e6;

/** On a new connection, which takes the most turns of the gateway's event loop. */
async function post({ url }) {
  const request = http.request(`${url}/namespaces/default/services/steady/proxy/`, { method: 'POST', agent: false });
  const [response] = await once(request.end('x'), 'response');
  await once(response.resume(), 'end');
  if (response.statusCode !== 200) throw new Error(`a request got ${response.statusCode}`);
}

export async function warmUp(gateway) {
  for (let i = 0; i < 200; i++) await post(gateway);
}

/** Sends one request after another while `work` runs. Returns the most CPU that a main thread spent during one. */
export async function longestStallMs(gateway, work) {
  const pids = pidsOf(gateway);
  let [done, longestMs] = [false, 0];
  const finished = work().finally(() => (done = true));
  while (!done) {
    const before = pids.map(mainThreadMs);
    await post(gateway);
    longestMs = Math.max(longestMs, ...pids.map((pid, i) => mainThreadMs(pid) - before[i]));
  }
  await finished;
  return longestMs;
}
