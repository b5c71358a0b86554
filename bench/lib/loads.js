import { installed, LOAD_CORE, program, run, scratchFile } from './processes.js';

/** Lua that gives each request the next of these cookies. */
const inTurn = (cookies) => `local requests, turn = {}, 0
function init()
  for i, cookie in ipairs({"${cookies.join('", "')}"}) do requests[i] = wrk.format(nil, nil, {Cookie = cookie}) end
end
function request() turn = turn % #requests + 1; return requests[turn] end`;

async function withWrk({ url, seconds, connections, headers = [], cookies, bodyBytes, leastBytes }) {
  const script = `${bodyBytes ? `wrk.method = "POST"\nwrk.body = string.rep("x", ${bodyBytes})` : ''}
${cookies ? inTurn(cookies) : ''}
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

/** h2load counts a reply's data apart from its head, and says which protocol it was given. */
export async function http2Load({ url, seconds, connections, streams, leastBytes }) {
  const output = await run(['h2load', `-c${connections}`, `-m${streams}`, `-D${seconds}`, url], LOAD_CORE);
  const [count, failed] = /(\d+) succeeded, (\d+) failed/.exec(output).slice(1).map(Number);
  const bytes = Number(/\((\d+)\) data/.exec(output)[1]);
  return { count, errors: failed + Number(bytes < count * leastBytes || !output.includes('protocol: h2')) };
}
