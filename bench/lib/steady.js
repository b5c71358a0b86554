// A service that no reload or list touches, for the requests whose stalls are measured.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { download } from './stall.js';

const backend = createServer((request, response) => request.resume().on('end', () => response.end('ok')));
await once(backend.listen(0, '127.0.0.1'), 'listening');

/** Its `--service`. */
export const STEADY = `steady=http://127.0.0.1:${backend.address().port}`;

export const steadyUrl = ({ url }) => `${url}/namespaces/default/services/steady/proxy/`;

export async function warmUp(gateway) {
  for (let i = 0; i < 200; i++) await download(steadyUrl(gateway), { method: 'POST', body: 'x' });
}
