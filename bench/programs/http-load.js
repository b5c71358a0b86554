// HTTP load: as fast as replies come, or at a fixed `rate`. It takes its job as JSON, and prints the result as JSON.
import { Client } from 'undici';
import { percentile } from '../lib/figures.js';

const { url, seconds, connections, headers = [], bodyBytes, leastBytes, rate } = JSON.parse(process.argv[2]);
const { origin, pathname } = new URL(url);
const request = {
  path: pathname,
  method: bodyBytes ? 'POST' : 'GET',
  body: bodyBytes ? Buffer.alloc(bodyBytes, 'x') : undefined,
  headers: headers.flatMap((header) => header.split(/: (.*)/, 2)),
};
// The proxies' certificate is made for the run, and signed by nobody.
const free = Array.from({ length: connections }, () => new Client(origin, { connect: { rejectUnauthorized: false } }));
const waiting = [];
const latencies = [];
const result = { count: 0, errors: 0 };
const startedAt = performance.now();
/** This process needs a moment to compile its own code, which says nothing about the proxy. */
const WARM_UP_MS = rate ? 1000 : 0;

/** The time runs from `dueAt`, so waiting for a free connection counts. */
function send(client, dueAt) {
  let [status, bytes] = [0, 0];
  const done = (ok) => {
    result[ok ? 'count' : 'errors']++;
    if (dueAt - startedAt >= WARM_UP_MS) latencies.push(performance.now() - dueAt);
    if (!rate) send(client, performance.now());
    else if (waiting.length > 0) send(client, waiting.shift());
    else free.push(client);
  };
  client.dispatch(request, {
    onConnect() {},
    onHeaders(code) {
      status = code;
    },
    onData(chunk) {
      bytes += chunk.length;
    },
    onComplete: () => done(status === 200 && bytes >= leastBytes),
    onError: () => setImmediate(done, false),
  });
}

if (rate) {
  let issued = 0;
  setInterval(() => {
    const now = performance.now();
    for (; issued < ((now - startedAt) * rate) / 1000; issued++) {
      if (free.length > 0) send(free.shift(), now);
      else waiting.push(now);
    }
  }, 1);
} else {
  for (const client of free) send(client, startedAt);
}

setTimeout(
  () => {
    console.log(JSON.stringify({ ...result, p50: percentile(latencies, 0.5), p99: percentile(latencies, 0.99) }));
    process.exit(0);
  },
  seconds * 1000 + WARM_UP_MS,
);
