// Runs a kubeconfig through ClusterApi and through kubectl, against a server that notes who called.
import { deepEqual, doesNotMatch, equal, match, notEqual } from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { Command } from 'commander';
import { stringify } from 'yaml';
import { withPlainSwitches } from '../../dist/cli/flags.js';
import { addKubeFlags, clusterAccessOf } from '../../dist/cli/kube-flags.js';
import { ClusterApi } from '../../dist/kube/cluster-api.js';
import { authority } from './certificates.js';
import { run } from './cli.js';
import { needing } from './programs.js';
import { httpProxy, socksProxy } from './proxies.js';
import { tempFolder } from './rig.js';
import { closedPort, listen } from './wire.js';

export const ca = await authority();
export const serverCertificate = await ca.issue(['localhost', '127.0.0.1', '192.0.2.10', 'api.cluster.test']);
export const EXEC_V1 = 'client.authentication.k8s.io/v1';

/** A kubeconfig with one cluster, user and context, all called `name`. */
export function kubeconfig(cluster, user, { name = 'main', ...context } = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name, ...context } }],
  };
}

export function jwt(claims) {
  return `e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.c2ln`;
}

/** An API server over TLS and one without. `calls` has what each request showed of its caller. */
export async function apiServer(
  t,
  { host = '127.0.0.1', answer = (_, reply) => reply.end('{"gitVersion":"v1.34.0"}') } = {},
) {
  const calls = [];
  const note = (request, reply) => {
    const { url, headersDistinct, socket } = request;
    const call = Object.entries({ ...headersDistinct })
      .filter(([name]) => /^(authorization|impersonate-)/.test(name))
      .map(([name, values]) => [name, values.join('|')]);
    const { pathname } = new URL(url, 'http://localhost');
    const rest = {
      path: pathname !== '/version' && pathname,
      certificate: socket.getPeerCertificate?.().subject?.CN,
      serverName: socket.servername,
      cleartext: !socket.encrypted,
    };
    if (request.method !== 'HEAD')
      calls.push(Object.fromEntries([...call, ...Object.entries(rest).filter(([, value]) => value)]));
    answer(request, reply);
  };
  const tls = { ...serverCertificate, ca: ca.cert, requestCert: true, rejectUnauthorized: false };
  const port = await listen(t, https.createServer(tls, note), host);
  const plainPort = await listen(t, http.createServer(note), host);
  const cluster = { server: `https://${host}:${port}`, 'certificate-authority-data': btoa(ca.cert) };
  return { calls, port, plain: `${host}:${plainPort}`, cluster };
}

function write(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : stringify(content), {
      mode: 0o700,
    });
  }
}

function setEnvironment(env) {
  for (const name of Object.keys(process.env)) delete process.env[name];
  for (const [name, value] of Object.entries(env)) if (value !== undefined) process.env[name] = value;
}

async function callAsSlashgate(args, { env, cwd }) {
  const before = { env: { ...process.env }, cwd: process.cwd() };
  setEnvironment(env);
  process.chdir(cwd);
  let api;
  try {
    const program = new Command().version('0', '-v, --version').exitOverride();
    const command = addKubeFlags(program.command('call'));
    program.parse(withPlainSwitches(['call', ...args], program), { from: 'user' });
    api = new ClusterApi(clusterAccessOf(command));
    await api.get('/version');
  } finally {
    api?.close();
    setEnvironment(before.env);
    process.chdir(before.cwd);
  }
}

/**
 * A test for each row. A row is a function of the servers. It returns `files` (or just `cluster` and `user` fields, for
 * `.kube/config`), `env` and `args`, and then either `sees`, which is the call that arrives, or `fails`.
 */
export function compareWithKubectl(rows, host = '127.0.0.1') {
  for (const [name, makeRow] of Object.entries(rows)) {
    test(name, async (t) => {
      const api = await apiServer(t, { host });
      const home = tempFolder(t);
      const proxied = new Set();
      const through = (kind, tls) => ({
        upstream: { host, port: api.port },
        note: (target, login) => proxied.add(`${kind} ${target.replace(`:${api.port}`, '')} ${login}`.trim()),
        tls,
      });
      const proxies = {
        http: `127.0.0.1:${await httpProxy(t, through('http'))}`,
        https: `127.0.0.1:${await httpProxy(t, through('https', serverCertificate))}`,
        socks: `127.0.0.1:${await socksProxy(t, through('socks'))}`,
      };
      const config = (user = { token: 'SECRET' }, cluster = {}, context = {}) =>
        kubeconfig({ ...api.cluster, ...cluster }, user, context);
      const row = await makeRow({ ...api, t, home, proxies, config });
      const files = { '.kube/config': config(row.user, row.cluster), 'work/.keep': '', ...row.files };
      const { args = [], sees = { authorization: 'Bearer SECRET' }, fails } = row;
      // Should kubectl find no server, KUBERNETES_MASTER keeps it from trying localhost:8080.
      const KUBERNETES_MASTER = `http://127.0.0.1:${await closedPort()}`;
      const unset = Object.fromEntries(Object.keys(process.env).map((variable) => [variable, undefined]));
      const env = { PATH: process.env.PATH, HOME: home, KUBERNETES_MASTER, ...row.env };
      const cwd = join(home, 'work');
      const start = () => {
        write(home, files);
        api.calls.length = 0;
        proxied.clear();
      };
      const check = () => deepEqual([api.calls, [...proxied]], fails ? [[], []] : [[sees], row.via ? [row.via] : []]);

      start();
      const error = await callAsSlashgate(args, { env, cwd }).catch((thrown) => thrown);
      if (fails) {
        match(error?.message ?? 'it worked', fails);
        doesNotMatch(error.message, /SECRET/);
      } else equal(error, undefined);
      check();

      await t.test('kubectl agrees', needing('kubectl'), async (t) => {
        start();
        const { code, err } = await run(t, ['kubectl', ...args, ...(row.kubectl ?? ['get', '--raw', '/version'])], {
          env: { ...unset, ...env },
          cwd,
        });
        (fails ? notEqual : equal)(code, 0, err);
        check();
      });
    });
  }
}
