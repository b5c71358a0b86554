// How long other work holds up a request, in CPU time, which a busy machine distorts less than it does the clock.
import { readFileSync } from 'node:fs';
import { request } from 'node:http';

const mainThread = (pid, file) => readFileSync(`/proc/${pid}/task/${pid}/${file}`, 'utf8');
const cpuMs = (pid) => Number(mainThread(pid, 'schedstat').split(' ')[0]) / 1e6;

/** Resolves to the reply's length in bytes, and keeps none of it. Rejects unless it is a whole 200. */
export function download(url, { body, ...options } = {}) {
  return new Promise((resolve, reject) => {
    const sent = request(url, { agent: false, signal: AbortSignal.timeout(120_000), ...options }, (reply) => {
      let bytes = 0;
      reply.on('data', (chunk) => (bytes += chunk.length)).on('error', reject);
      reply.on('end', () =>
        reply.statusCode === 200 ? resolve(bytes) : reject(new Error(`${url}: ${reply.statusCode}`)),
      );
    });
    sent.on('error', reject).end(body);
  });
}

/**
 * Sends small POSTs to `url` one after another, each on a new connection, for as long as `work` takes. Resolves to the
 * most CPU that the main thread of the process `pid` spent during one of them. With workers, a request passes through
 * that process and one worker, so the busiest worker's share is added.
 */
export async function longestStallMs(pid, url, work) {
  const pids = [pid, ...mainThread(pid, 'children').split(' ').filter(Boolean)];
  let [working, longest] = [true, 0];
  const measure = async () => {
    while (working) {
      const before = pids.map(cpuMs);
      await download(url, { method: 'POST', body: 'x' });
      const [own, ...workers] = pids.map((each, i) => cpuMs(each) - before[i]);
      longest = Math.max(longest, own + Math.max(0, ...workers));
    }
  };
  await Promise.all([measure(), work().finally(() => (working = false))]);
  return longest;
}
