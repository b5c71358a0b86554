import { chmodSync } from 'node:fs';
import { PAGE } from './payloads.js';
import { freePort, installed, LOAD_CORE, program, scratch, scratchFile, startServer } from './processes.js';

export function nginxCommand(name, http) {
  const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${scratch}/${name}-${kind};`,
  );
  const config = `daemon off; master_process off; pid ${scratch}/${name}.pid; error_log stderr crit;
events { worker_connections 19000; }
http { access_log off; keepalive_requests 100000000; ${folders.join(' ')} ${http} }`;
  return [installed('nginx'), '-e', 'stderr', '-c', scratchFile(`${name}.conf`, config)];
}

/** Serves /small (1 KiB, any method), /large (1 MiB) and /page. nginx if it is installed, since it takes least of the load's core. */
export async function startHttpBackend() {
  const port = await freePort();
  if (!installed('nginx'))
    return Object.assign(await startServer([...program('backend'), port], LOAD_CORE, port), { port });
  chmodSync(scratch, 0o755);
  scratchFile('large', Buffer.alloc(1 << 20, 'x'));
  scratchFile('page', PAGE);
  const http = `sendfile on; open_file_cache max=8; default_type application/octet-stream;
server { listen 127.0.0.1:${port} backlog=4096; root ${scratch};
  location = /small { return 200 '${'x'.repeat(1024)}'; }
  location = /page { default_type text/html; }
}`;
  return Object.assign(await startServer(nginxCommand('backend', http), LOAD_CORE, port), { port });
}

/** The same routes in Node, and an echo for upgrades. */
export async function startNodeBackend(core) {
  const port = await freePort();
  return Object.assign(await startServer([...program('backend'), port], core, port), { port });
}
