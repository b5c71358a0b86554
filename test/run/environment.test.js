// A workload's variables. test/system/lab/run.test.js compares them with a real kubelet's.
import { deepEqual, doesNotMatch, match, rejects } from 'node:assert/strict';
import { availableParallelism } from 'node:os';
import { test } from 'node:test';
import { configMap, envOf, orders, secret, surround } from '../support/running.js';

const fromSecret = (name, key, optional) => ({ secretKeyRef: { name, key, optional } });
const field = (fieldPath) => ({ fieldRef: { fieldPath } });
const resource = (name, divisor) => ({ resourceFieldRef: { resource: name, divisor } });

test('later sources outrank earlier ones, and only a written value is expanded', async (t) => {
  const { env } = await surround(t, [
    configMap('app', { A: 'map', B: 'map', 'dotted.name': '$(A)' }),
    secret('db', { B: 'sëcret\n', C: '$(A)' }),
    orders({
      envFrom: [
        { configMapRef: { name: 'app' } },
        { secretRef: { name: 'db' } },
        { prefix: 'DB_', secretRef: { name: 'db' } },
        { configMapRef: { name: 'none', optional: true } },
      ],
      env: envOf({
        EARLY: '$(A) $(LATE) $$(A) $$$(A) $(A $A $',
        A: 'own',
        LATE: '$(A)$(C)',
        EMPTY: '',
        B: fromSecret('db', 'none', true),
      }),
    }),
  ]);
  deepEqual(env, {
    A: 'own',
    B: 'sëcret\n',
    'dotted.name': '$(A)',
    C: '$(A)',
    DB_B: 'sëcret\n',
    DB_C: '$(A)',
    EARLY: 'map $(LATE) $(A) $map $(A $A $',
    LATE: 'own$(A)',
    EMPTY: '',
  });
});

test('fields and resources describe a pod on this machine', async (t) => {
  const env = envOf({
    NAME: field('metadata.name'),
    NAMESPACE: field('metadata.namespace'),
    LABEL: field("metadata.labels['app']"),
    NO_LABEL: field("metadata.labels['constructor']"),
    IP: field('status.podIP'),
    ACCOUNT: field('spec.serviceAccountName'),
    MEMORY: resource('limits.memory', '1Mi'),
    ASKED: resource('requests.memory', '0'),
    MILLIS: resource('requests.cpu', '1m'),
    CORES: resource('requests.cpu'),
    ALL: resource('limits.cpu'),
  });
  const run = await surround(t, [
    orders({ env, resources: { limits: { memory: '1.5Gi' }, requests: { cpu: '250m' } } }),
  ]);
  deepEqual(Object.values(run.env), [
    'orders-local',
    'default',
    'orders',
    '',
    '127.0.0.1',
    'default',
    '1536',
    '1610612736',
    '250',
    '1',
    `${availableParallelism()}`,
  ]);
});

test('--env outranks a variable, reaches those that refer to it, and spares the right to read it', async (t) => {
  const objects = [orders({ env: envOf({ PASSWORD: fromSecret('db', 'p'), DSN: 'me:$(PASSWORD)' }) })];
  const refusals = { 'get secrets': 403 };
  await rejects(surround(t, objects, { refusals }), {
    message:
      'the variable PASSWORD, which --env can set: cannot read secret/db: you need the right to get secrets in the namespace "default"',
  });
  const { env } = await surround(t, objects, { refusals, given: { PASSWORD: 'mine', PATH: '/mine' } });
  deepEqual(env, { DSN: 'me:mine', PASSWORD: 'mine', PATH: '/mine' });
});

test('all that is missing is named at once, and optional does not hide a missing right', async (t) => {
  const container = {
    envFrom: [{ configMapRef: { name: 'app', optional: true } }],
    env: envOf({ A: fromSecret('none', 'k'), B: fromSecret('db', 'k') }),
  };
  await rejects(surround(t, [orders(container), secret('db', {})], { refusals: { 'get configmaps': 403 } }), {
    message:
      /^envFrom: .* the right to get configmaps .*\n.* A, .*secret\/none is not in the namespace "default"\n.* B, .*secret\/db has no key "k"$/,
  });
  await rejects(surround(t, [], { refusals: { 'get deployments': 403 } }), /the right to get deployments.apps in/);
  await rejects(surround(t, []), /deployment\/orders is not in the namespace "default"/);
});

test('the container is the one asked for, the annotated one, or the first', async (t) => {
  const named = (name) => ({ name, env: envOf({ WHO: name }) });
  const spec = { containers: ['mesh', 'app'].map(named), initContainers: [named('migrate')] };
  const annotated = orders({}, spec, { annotations: { 'kubectl.kubernetes.io/default-container': 'app' } });
  const nightly = { kind: 'CronJob', metadata: { name: 'nightly' }, spec: { jobTemplate: orders({}, spec) } };
  const who = async (options) => (await surround(t, [annotated, nightly], options)).env.WHO;
  deepEqual(
    [await who(), await who({ container: 'migrate' }), await who({ target: 'cj/nightly' })],
    ['app', 'migrate', 'mesh'],
  );
  await rejects(who({ container: 'ap' }), /has no container "ap"; it has mesh, app, migrate/);
});

test('what would run code here stays local, however it arrives', async (t) => {
  const local =
    `PATH Path HOME LD_PRELOAD DYLD_INSERT_LIBRARIES NODE_OPTIONS npm_config_script_shell PYTHONPATH BASH_ENV BASH_FUNC_ls%%
    JAVA_TOOL_OPTIONS _JAVA_OPTIONS PERL5OPT RUBYOPT GIT_SSH_COMMAND PAGER PSQLRC VPATH .SHELLFLAGS https_proxy KUBECONFIG NODE_TLS_REJECT_UNAUTHORIZED`.split(
      /\s+/,
    );
  const run = await surround(t, [
    configMap('all', Object.fromEntries(local.map((name) => [name, 'x']))),
    configMap('prefixed', { AUDIT: 'x' }),
    orders({
      envFrom: [{ configMapRef: { name: 'all' } }, { prefix: 'LD_', configMapRef: { name: 'prefixed' } }],
      env: envOf({
        ENV: '`id`',
        PORT: '$$(shell id)',
        SYSTEM_PROMPT: 'x',
        NODE_ENV: 'production',
        PYTHONUNBUFFERED: '1',
        'LD_PRELOAD=x Y': 'z',
      }),
    }),
  ]);
  deepEqual(run.env, { SYSTEM_PROMPT: 'x', NODE_ENV: 'production', PYTHONUNBUFFERED: '1' });
  match(run.notes.join('\n'), /not taken from the cluster.*: PATH, .*LD_AUDIT, ENV, PORT$/m);
  const wanted = { ENV: 'staging', LD_SDK_KEY: 'x' };
  deepEqual((await surround(t, [orders({ env: envOf(wanted) })], { verbatim: ['LD_SDK_KEY'] })).env, wanted);
});

test('a value that no variable can hold is named and not shown, and one that doubles is refused', async (t) => {
  const values = { ZERO: 'hunter2\0', BINARY: Buffer.of(0xff), LONG: 'hunter2'.repeat(20_000), FINE: 'x' };
  const { env, notes } = await surround(t, [
    secret('db', values),
    orders({ envFrom: [{ secretRef: { name: 'db' } }] }),
  ]);
  deepEqual(env, { FINE: 'x' });
  match(notes.join('\n'), /left out.*: ZERO, BINARY, LONG/);
  doesNotMatch(notes.join('\n'), /hunter2/);
  const doubling = [{ name: 'A', value: 'x' }, ...Array(40).fill({ name: 'A', value: '$(A)$(A)' })];
  await rejects(surround(t, [orders({ env: doubling })]), { message: /^the variable A would be longer than 128 KiB$/ });
});
