import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { FlagOptions } from '../config/options.js';
import type { RunningGateway } from '../gateway.js';
import { proxyPrefix } from '../url/route.js';
import { DEMO_BACKENDS, listenOn } from './demo-backends.js';
import { serve } from './serve.js';

function flakyManifest(port: number): string {
  return `apiVersion: v1
kind: Service
metadata: { name: flaky }
spec:
  selector: { app: flaky }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: v1
kind: Pod
metadata:
  name: flaky-0
  labels: { app: flaky }
  annotations: { slashgate/address: 127.0.0.1 }
spec:
  containers:
    - name: app
      ports: [{ name: http, containerPort: ${port} }]
      readinessProbe: { httpGet: { path: /healthz }, periodSeconds: 1, failureThreshold: 2 }
      livenessProbe: { httpGet: { path: /healthz }, periodSeconds: 2 }
`;
}

const WEBSOCKET_EXAMPLE = fileURLToPath(new URL('../../examples/websocket.js', import.meta.url));

function thingsToTry({ url, adminUrl }: RunningGateway): string {
  const at = (kind: 'services' | 'pods', id: string): string => url + proxyPrefix(kind, 'default', id);
  return `
Try these in another terminal:

  curl '${at('services', 'echo:http')}/hello?x=1'
  node '${relative('.', WEBSOCKET_EXAMPLE)}' ${at('services', 'ws:http').replace('http', 'ws')}/chat hello
  curl ${url}/namespaces/default/services/echo:http/probe/healthz

Make a pod fail its probes, see what the gateway says, and let it recover:

  curl -X POST ${at('pods', 'flaky-0')}/fail
  sleep 3; curl ${at('services', 'flaky:http')}/
${adminUrl ? `  npx slashgate describe pod flaky-0 --server ${adminUrl}\n` : ''}  curl -X POST ${at('pods', 'flaky-0')}/recover

Ctrl-C stops the demo.`;
}

/** `serve`, with real backends started in this process on free loopback ports. */
export async function demo(flags: FlagOptions): Promise<void> {
  const start = (name: keyof typeof DEMO_BACKENDS): Promise<number> => listenOn(DEMO_BACKENDS[name](), '127.0.0.1', 0);
  const services = await Promise.all(
    (['echo', 'ws', 'page'] as const).map(async (name) => `${name}=http://127.0.0.1:${await start(name)}`),
  );
  const folder = mkdtempSync(join(tmpdir(), 'slashgate-demo-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  const manifest = join(folder, 'flaky.yaml');
  writeFileSync(manifest, flakyManifest(await start('flaky')));

  // The namespace is fixed, because the printed commands name it.
  const gateway = await serve({
    ...flags,
    namespace: 'default',
    service: [services, (flags.service as string[] | undefined) ?? []].flat(),
    filename: [manifest, flags.filename ?? []].flat(),
    shutdownTimeout: flags.shutdownTimeout ?? '1s',
  });
  await gateway.ready;
  console.log(thingsToTry(gateway));
}
