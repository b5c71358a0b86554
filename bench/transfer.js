// 2 GiB down and 2 GiB up, each to a reader slower than its sender. The gateway's memory must stay bounded.
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { judge, progress, short } from './lib/figures.js';
import { PREFIX } from './lib/payloads.js';
import { memoryMiB, startSlashgate } from './lib/processes.js';

const MiB = 2 ** 20;
const TOTAL_MiB = 2048;
const READER_MiB_PER_SECOND = 150;

function* blocks() {
  const block = Buffer.alloc(MiB, 'x');
  for (let i = 0; i < TOTAL_MiB; i++) yield block;
}

/** Reads nothing for two seconds, and then at a fixed rate. */
async function readSlowly(stream) {
  await sleep(2000);
  const startedAt = performance.now();
  let bytes = 0;
  for await (const chunk of stream) {
    bytes += chunk.length;
    const aheadMs = (bytes / MiB / READER_MiB_PER_SECOND) * 1000 - (performance.now() - startedAt);
    if (aheadMs > 20) await sleep(aheadMs);
  }
  return bytes;
}

const backend = createServer(async (incoming, response) => {
  if (incoming.method === 'PUT') response.end(`${await readSlowly(incoming)}`);
  else await pipeline(Readable.from(blocks()), response);
}).listen(0, '127.0.0.1');
await once(backend, 'listening');
const gateway = await startSlashgate(['--service', `web=http://127.0.0.1:${backend.address().port}`]);
const url = `${gateway.url}${PREFIX}/`;

progress('downloading');
const [download] = await once(request(url).end(), 'response');
const downloaded = await readSlowly(download);
progress('uploading');
const upload = request(url, { method: 'PUT' });
const [[receipt]] = await Promise.all([once(upload, 'response'), pipeline(Readable.from(blocks()), upload)]);
const uploaded = Number((await receipt.toArray()).join(''));

const peak = memoryMiB(gateway.pid, 'VmHWM');
judge(
  `${downloaded / MiB} MiB arrived down and ${uploaded / MiB} MiB up`,
  downloaded === TOTAL_MiB * MiB && uploaded === downloaded,
);
judge(`${short(peak)} MiB resident at the peak, for under 200`, peak < 200);
process.exit();
