// Which values name a service, and where they then lead.
import { deepEqual, doesNotMatch, equal, match, ok } from 'node:assert/strict';
import net from 'node:net';
import { test } from 'node:test';
import { envOf, NO_NAMESPACES, orders, reached, served, statefulSet, surround } from '../support/running.js';
import { service } from '../support/scripted-pods.js';
import { closedPort, listen } from '../support/wire.js';

const namespace = (name) => ({ kind: 'Namespace', metadata: { name } });
const CLUSTER = [
  served('redis', [6379], { clusterIP: '192.0.2.10' }),
  served('web', [80, 9090]),
  served('mysql', [3306], { namespace: 'data' }),
  statefulSet('db', 27_017),
  service('alias', { selector: undefined, externalName: 'mysql.data.svc.cluster.local' }),
  service('hosted', { selector: undefined, externalName: 'db.example.com' }),
  service('manual', { selector: undefined }),
  namespace('data'),
];
const withEnv = (values, container) => [
  ...CLUSTER,
  orders({ env: envOf(values), ...container }, { enableServiceLinks: false }),
];

/** The value, with what answers at each loopback address in its place. */
async function followed(value) {
  const parts = value.split(/(127\.[\d.]+:\d+)/);
  return (await Promise.all(parts.map(async (part, index) => (index % 2 ? `<${await reached(part)}>` : part)))).join(
    '',
  );
}

test('URLs, pairs and lists lead to their services, and the rest of a value stays', async (t) => {
  const cases = {
    'redis://:p%40ss@redis/0': 'redis://:p%40ss@<redis-1 6379>/0',
    'redis://redis:6379@redis.default:6379': 'redis://redis:6379@<redis-1 6379>',
    'http://WEB.default.svc.cluster.local./a?next=http://web/': 'http://<web-1 80>/a?next=http://web/',
    'http://web,http://web:9090/x;redis:6379': 'http://<web-1 80>,http://<web-1 9090>/x;<redis-1 6379>',
    'mongodb://u:p@db-0.db,db-1.db.default.svc:27017/a': 'mongodb://u:p@<db-0 27017>,<db-1 27017>/a',
    'db-1.db:7000, example.com:7000': '<db-1 7000>, example.com:7000',
    'jdbc:mysql://mysql.data:3306/shop': 'jdbc:mysql://<mysql-1.data 3306>/shop',
    'u:p@tcp(alias:3306)/shop': 'u:p@tcp(<mysql-1.data 3306>)/shop',
    'dns:///web:9090': 'dns:///<web-1 9090>',
    '{"cache":"192.0.2.10:6379"}': '{"cache":"<redis-1 6379>"}',
    'SASL_SSL://web:9090': 'SASL_SSL://<web-1 9090>',
    'jdbc:oracle:thin:@//web:9090/X': 'jdbc:oracle:thin:@//<web-1 9090>/X',
    'jdbc:sqlserver://web:9090;password=P@redis': 'jdbc:sqlserver://<web-1 9090>;password=P@redis',
    '{"a":"redis://redis","b":"me@example.com"}': '{"a":"redis://<redis-1 6379>","b":"me@example.com"}',
    'postgres://hosted:5432/a': 'postgres://db.example.com:5432/a',
  };
  const run = await surround(t, withEnv(Object.fromEntries(Object.keys(cases).map((value, i) => [`V${i}`, value]))));
  deepEqual(run.cluster.tunnels, []);
  deepEqual(await Promise.all(Object.values(run.env).map(followed)), Object.values(cases));
  doesNotMatch(JSON.stringify([run.rows, run.notes, run.heading]), /p%40ss|u:p/);
  deepEqual(run.rows[0].slice(0, 2), ['V0', 'redis.default:6379']);
});

test('what only looks like an address is left alone, and the cluster is not asked about it', async (t) => {
  const values = {
    IMAGE: 'redis:7',
    DRIVER: 'redis',
    FILE: 'file:///redis:6379',
    KEY: 'cache/redis:6379',
    SITE: 'https://web.example.com/redis:6379',
    OUTSIDE: 'https://web:80@example.com',
    DB_PASSWORD: 'redis:6379',
    HOST: 'web',
    SEEDS: 'mongodb+srv://db/a',
    BUCKET: 's3://redis/exports',
    RABBITMQ_VHOST: 'redis',
    JWT_ISSUER: 'http://web/realm',
    CHOSEN: 'http://web/',
    LOCAL: 'http://localhost:80',
  };
  const run = await surround(t, [...withEnv(values), served('localhost', [80])], { verbatim: ['CHOSEN'] });
  deepEqual([run.env, run.rows], [values, []]);
  doesNotMatch(run.cluster.urls.join(), /example|\/com\b/);
});

for (const hostsFile of [false, true]) {
  const options = { skip: hostsFile && NO_NAMESPACES };
  const title = `${hostsFile ? 'with' : 'without'} the hosts file`;

  test(`a host goes with its port, which changes only if it must, ${title}`, options, async (t) => {
    const [free, taken] = [await closedPort(), await listen(t, net.createServer(), '0.0.0.0')];
    const values = {
      ...{ A_HOST: 'free', A_PORT: `${free}`, A_READ_HOST: 'free' },
      ...{ PGHOST: 'taken', PGPORT: `${taken}` },
      ...{ B_HOST: 'http://taken', B_PORT_NUMBER: `${taken}` },
      DSN: `pgsql:host=taken port=${taken}`,
    };
    const { env } = await surround(t, [...withEnv(values), served('free', [free]), served('taken', [taken])], {
      hostsFile,
    });
    deepEqual([env.A_PORT, env.A_READ_HOST], [`${free}`, env.A_HOST]);
    if (hostsFile) equal(env.A_HOST, 'free');
    else equal(await reached(`${env.A_HOST}:${free}`), `free-1 ${free}`);
    const moved = [
      `${env.PGHOST}:${env.PGPORT}`,
      `${env.B_HOST.slice(7)}:${env.B_PORT_NUMBER}`,
      env.DSN.slice(11).replace(' port=', ':'),
    ];
    deepEqual(await Promise.all(moved.map(reached)), Array(3).fill(`taken-1 ${taken}`));
  });

  test(`a host whose port cannot follow it is never led to the local program, ${title}`, options, async (t) => {
    const [free, taken] = [await closedPort(), await listen(t, net.createServer(), '0.0.0.0')];
    const values = { DB_HOST: 'replica', DB_WRITE_HOST: 'primary', DB_PORT: `${taken}`, CACHE_HOST: 'both' };
    const services = [served('replica', [taken]), served('primary', [taken]), served('both', [taken, free])];
    const { env, rows } = await surround(t, [...withEnv(values), ...services], { hostsFile });
    deepEqual(env, values);
    deepEqual(
      rows.map(([, , leadsTo]) => leadsTo.split(';')[0]),
      Array(3).fill(`nowhere: port ${taken} cannot be had here`),
    );
  });
}

test("the command's own port stays free on every address", async (t) => {
  const port = await closedPort();
  const container = { ports: [{ containerPort: port }] };
  const { env } = await surround(t, [
    ...withEnv({ PEER_HOST: 'peer', PEER_PORT: `${port}` }, container),
    served('peer', [port]),
  ]);
  await listen(t, net.createServer(), '0.0.0.0', port);
  equal(await reached(`${env.PEER_HOST}:${env.PEER_PORT}`), `peer-1 ${port}`);
});

test('an address that cannot work stays, and its row says why', async (t) => {
  const values = { A: 'http://redis:1234', B: 'http://manual', C: 'gone.default.svc:80', D: 'grpc://web.default' };
  const { env, rows } = await surround(t, withEnv(values));
  deepEqual(env, values);
  const problems = [/another port: 6379$/, /no selector/, /no such service/, /does not say which port/];
  for (const [index, problem] of problems.entries()) match(rows[index][2], problem);
});

test("the kubelet's variables for services lead there too, also inside other variables", async (t) => {
  const { env } = await surround(t, [...CLUSTER, orders({ env: envOf({ CACHE: 'redis://$(REDIS_SERVICE_HOST)/1' }) })]);
  equal(await followed(env.CACHE), 'redis://<redis-1 6379>/1');
  equal(await followed(env.REDIS_PORT), 'tcp://<redis-1 6379>');
  equal(await reached(`${env.REDIS_SERVICE_HOST}:${env.REDIS_SERVICE_PORT}`), 'redis-1 6379');
  ok(!('DB_SERVICE_HOST' in env));
});

test("kubectl port-forward's rights are enough for the variables", async (t) => {
  const refusals = Object.fromEntries(
    ['list services', 'watch services', 'watch pods', 'list namespaces'].map((one) => [one, 403]),
  );
  const { env, notes } = await surround(t, withEnv({ A: 'redis:6379', B: 'mysql.data:3306', C: 'example.com:443' }), {
    refusals,
  });
  deepEqual(await Promise.all(Object.values(env).map(followed)), [
    '<redis-1 6379>',
    '<mysql-1.data 3306>',
    'example.com:443',
  ]);
  match(notes.join('\n'), /the right to list services in "default"/);
});
