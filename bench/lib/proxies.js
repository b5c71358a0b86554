// Each proxy does the same job: take the prefix off, add X-Forwarded-*, keep connections alive, and log nothing.
import { nginxCommand } from './backend.js';
import { PREFIX } from './payloads.js';
import { freePort, installed, program, SLASHGATE, scratch, scratchFile } from './processes.js';

const inNode =
  (name) =>
  ({ port, backend, tls }) => [...program(name), port, backend, ...(tls ? [tls.cert, tls.key] : [])];

async function slashgate({ port, backend, tls, extra = [] }) {
  const secure = tls ? ['--tls-cert-file', tls.cert, '--tls-private-key-file', tls.key] : [];
  const listen = ['--listen', `127.0.0.1:${port}`, '--admin-listen', `127.0.0.1:${await freePort()}`];
  return [
    process.execPath,
    SLASHGATE,
    'serve',
    ...listen,
    '--service',
    `web=http://127.0.0.1:${backend}`,
    ...secure,
    ...extra,
  ];
}

function nginx({ port, backend, tls }) {
  return nginxCommand(
    `proxy-${port}`,
    `map $http_upgrade $connection_upgrade { default upgrade; '' ''; }
upstream web { server 127.0.0.1:${backend}; keepalive 256; keepalive_requests 100000000; }
server { listen 127.0.0.1:${port} backlog=4096 ${tls ? `ssl http2; ssl_certificate ${tls.cert}; ssl_certificate_key ${tls.key}` : ''};
  location ${PREFIX}/ {
    proxy_pass http://web/; proxy_http_version 1.1; proxy_max_temp_file_size 0; proxy_buffers 8 64k;
    proxy_set_header Host $http_host; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $connection_upgrade;
    proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Host $http_host; proxy_set_header X-Forwarded-Proto $scheme;
  }
}`,
  );
}

function haproxy({ port, backend, tls }) {
  const config = `global
  nbthread 1
  maxconn 8000
defaults
  mode http
  timeout connect 5s
  timeout client 10m
  timeout server 10m
listen web
  bind 127.0.0.1:${port} ${tls ? `ssl crt ${tls.both} alpn h2,http/1.1` : ''}
  option forwardfor
  http-reuse always
  http-request replace-path ${PREFIX}(.*) \\1
  http-request set-header X-Forwarded-Host %[req.hdr(host)]
  http-request set-header X-Forwarded-Proto ${tls ? 'https' : 'http'}
  server one 127.0.0.1:${backend}
`;
  return [installed('haproxy'), '-db', '-f', scratchFile(`haproxy-${port}.cfg`, config)];
}

function traefik({ port, backend, tls }) {
  const routes = {
    http: {
      routers: {
        web: { rule: `PathPrefix(\`${PREFIX}\`)`, service: 'web', middlewares: ['strip'], ...(tls && { tls: {} }) },
      },
      middlewares: { strip: { stripPrefix: { prefixes: [PREFIX] } } },
      services: { web: { loadBalancer: { servers: [{ url: `http://127.0.0.1:${backend}` }] } } },
    },
    ...(tls && { tls: { stores: { default: { defaultCertificate: { certFile: tls.cert, keyFile: tls.key } } } } }),
  };
  return [
    installed('traefik'),
    `--entrypoints.web.address=127.0.0.1:${port}`,
    `--providers.file.filename=${scratchFile(`traefik-${port}.yaml`, JSON.stringify(routes))}`,
    '--providers.file.watch=false',
    '--serverstransport.maxidleconnsperhost=256',
    '--global.checknewversion=false',
    '--global.sendanonymoususage=false',
  ];
}

const traefikFast = (ports) => [...traefik(ports), '--experimental.fastproxy=true'];

function caddy({ port, backend, tls }) {
  const config = `{
  admin off
  auto_https off
  persist_config off
  storage file_system ${scratch}/caddy
}
:${port} {
  bind 127.0.0.1
  ${tls ? `tls ${tls.cert} ${tls.key}` : ''}
  handle_path ${PREFIX}/* {
    reverse_proxy 127.0.0.1:${backend} {
      transport http {
        keepalive_idle_conns_per_host 256
        compression off
      }
    }
  }
}
`;
  return [installed('caddy'), 'run', '--adapter', 'caddyfile', '--config', scratchFile(`Caddyfile-${port}`, config)];
}

/** Those that are installed, each as a function from ports and certificate to its command. */
export const PROXIES = {
  slashgate,
  'http-proxy': inNode('http-proxy'),
  '@fastify/http-proxy': inNode('fastify-proxy'),
  ...Object.fromEntries(
    Object.entries({ traefik, 'traefik-fast': traefikFast, caddy, haproxy, nginx }).filter(([name]) =>
      installed(name.split('-')[0]),
    ),
  ),
};
