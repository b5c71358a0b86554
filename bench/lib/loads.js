import { installed, LOAD_CORE, program, run, scratchFile } from './processes.js';

async function withWrk({ url, seconds, connections, headers = [], bodyBytes, leastBytes }) {
  const script = `${bodyBytes ? `wrk.method = "POST"\nwrk.body = string.rep("x", ${bodyBytes})` : ''}
function done(summary)
  local e = summary.errors
  io.write(string.format('\\n{"count":%d,"bytes":%d,"errors":%d}', summary.requests, summary.bytes, e.connect + e.read + e.write + e.status))
end`;
  const flags = [
    '-t1',
    `-c${connections}`,
    `-d${seconds}s`,
    '-s',
    scratchFile('wrk.lua', script),
    ...headers.flatMap((header) => ['-H', header]),
  ];
  const result = JSON.parse((await run(['wrk', ...flags, url], LOAD_CORE)).split('\n').at(-1));
  return { ...result, errors: result.errors + Number(result.bytes < result.count * leastBytes) };
}

const inNode = (name) => async (job) => JSON.parse(await run([...program(name), JSON.stringify(job)], LOAD_CORE));

/** Each resolves to `{ count, errors }`, from a process of its own on the load's core. */
export const httpLoad = installed('wrk') ? withWrk : inNode('http-load');
export const fixedRateLoad = inNode('http-load');
export const webSocketLoad = inNode('websocket-load');
