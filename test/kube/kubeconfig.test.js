// Each row must give the same result here as in kubectl. test/system/cluster has the rows that need a network of their own.
import { createHash } from 'node:crypto';
import { createServer } from 'node:https';
import { delimiter } from 'node:path';
import { text } from 'node:stream/consumers';
import { stringify } from 'yaml';
import { authority } from '../support/certificates.js';
import { ca, compareWithKubectl, EXEC_V1, jwt, serverCertificate } from '../support/kubeconfigs.js';
import { listen } from '../support/wire.js';

const carol = await ca.issue(['carol']);
const dave = await ca.issue(['dave']);
const stranger = await authority('another CA');
const CAROL = { 'client-certificate-data': btoa(carol.cert), 'client-key-data': btoa(carol.key) };
const NO_CA = { 'certificate-authority-data': undefined };
const token = (value) => ({ authorization: `Bearer ${value}` });
const listOf = (...names) => ({ KUBECONFIG: names.map((name) => name && `../${name}`).join(delimiter) });
const saved = (content) => ({ files: { '.kube/config': content } });

compareWithKubectl({
  '~/.kube/config': () => ({}),
  'KUBECONFIG outranks it': ({ config }) => ({
    files: { a: config({ token: 'a' }) },
    env: listOf('a'),
    sees: token('a'),
  }),
  '--kubeconfig outranks both': ({ config }) => ({
    files: { a: config({ token: 'a' }), b: config({ token: 'b' }) },
    env: listOf('a'),
    args: ['--kubeconfig=../b'],
    sees: token('b'),
  }),
  'a missing --kubeconfig': () => ({ args: ['--kubeconfig', 'nope'], fails: /^--kubeconfig "nope": ENOENT/ }),
  'a list: the first file with a name gives the whole entry': ({ config }) => ({
    files: { a: config({ token: 'a' }), b: config({ token: 'b', as: 'root' }, { 'tls-server-name': 'wrong.test' }) },
    env: listOf('a', 'b', 'a'),
    sees: token('a'),
  }),
  'a list with missing and empty files, and empty items': () => ({
    files: { empty: '', comment: '# nothing\n', nulls: 'clusters: null\nusers:\ncurrent-context: ""\n' },
    env: listOf('', 'missing', 'empty', 'comment', 'nulls', '.kube/config', ''),
  }),
  'a list with each part in another file': ({ config }) => {
    const { clusters, users, contexts } = config();
    const files = {
      a: { clusters },
      b: { users },
      c: { contexts },
      d: { 'current-context': 'main' },
      e: { 'current-context': 'other' },
    };
    return { files, env: listOf(...'abcde') };
  },
  'a list with a broken file': () => ({
    files: { b: 'users:\n- token: "SECRET\n  x: [' },
    env: listOf('.kube/config', 'b'),
    fails: /^kubeconfig "..\/b": line \d is not valid YAML/,
  }),
  'a name twice in one file': ({ config }) => ({
    ...saved({ ...config(), users: [...config().users, ...config().users] }),
    fails: /two users are named "main"/,
  }),
  'paths are relative to the file that has the entry': ({ config }) => {
    const user = { tokenFile: 'token', 'client-certificate': 'pki/crt', 'client-key': '../key' };
    const { users, ...rest } = config(user, { ...NO_CA, 'certificate-authority': 'ca' });
    return {
      files: {
        'a/config': rest,
        'a/ca': ca.cert,
        'b/config': { users },
        'b/token': 'filed\r\n',
        'b/pki/crt': carol.cert,
        key: carol.key,
      },
      env: listOf('a/config', 'b/config'),
      sees: { ...token('filed'), certificate: 'carol' },
    };
  },

  JSON: ({ config }) => saved(JSON.stringify(config(), null, '\t')),
  'a byte order mark and CRLF': ({ config }) => saved(`\ufeff${stringify(config()).replaceAll('\n', '\r\n')}`),
  'UTF-16, as PowerShell writes it': ({ config }) => saved(Buffer.from(`\ufeff${stringify(config())}`, 'utf16le')),
  'a second document, unknown fields, and a key given twice': ({ config }) =>
    saved(`---\ncurrent-context: old\npreferences: {}\nnovel: 1\n${stringify(config())}---\ncurrent-context: other\n`),
  'anchors, merges, and "yes"': ({ config, cluster }) =>
    saved(`${stringify({ ...config(), clusters: undefined })}base: &base {server: "${cluster.server}"}
clusters:
- name: main
  cluster: {<<: *base, insecure-skip-tls-verify: yes}`),
  'brackets and quotes that go on without indentation, and !!binary': ({ config, cluster }) =>
    saved(`${stringify({ ...config(), clusters: undefined, users: undefined })}clusters:
- name: main
  cluster: {
server: "${cluster.server}",
certificate-authority-data: !!binary ${btoa(btoa(ca.cert))}
}
users:
- name: main
  user:
    token: "SEC\\
RET"`),
  'a no-break space for indentation': ({ config }) => ({
    ...saved(stringify(config()).replace(/ +server:/, '\u00a0 \u00a0 server:')),
    fails: /^kubeconfig ".*": line 7 has a no-break/,
  }),
  'a no-break space after a colon': ({ config }) => ({
    ...saved(stringify(config()).replace('token: ', 'as: me\n      token:\u00a0')),
    fails: /line 13 has a no-break/,
  }),
  'a no-break space after a name': ({ config }) => ({
    ...saved(stringify(config()).replace('current-context: main', '$&\u00a0')),
    fails: /current-context .* is "main\\u00a0"/,
  }),
  'a no-break space in a comment': ({ config }) => saved(`#\u00a0note:\u00a0x\n${stringify(config())}`),
  'base64 on several lines': () => ({
    cluster: { 'certificate-authority-data': btoa(ca.cert).replace(/.{64}/g, '$&\n') },
  }),
  'data that is not base64': () => ({
    user: { ...CAROL, 'client-key-data': 'SECRET!' },
    fails: /users.0.user.client-key-data: expected base64/,
  }),
  'a number for a token': () => ({ user: { token: 1234 }, fails: /users.0.user.token: .*expected string/ }),
  'another kind of file': ({ config }) => ({ ...saved({ ...config(), kind: 'Pod' }), fails: /kind: .*"Config"/ }),
  'a file with only a token': () => ({ ...saved('SECRET'), fails: /expected object/ }),

  '--context': ({ config }) => ({
    files: { b: config({ token: 'b' }, {}, { name: 'b' }) },
    env: listOf('.kube/config', 'b'),
    args: ['--context', 'b'],
    sees: token('b'),
  }),
  '--cluster and --user, with no context': ({ config }) => ({
    ...saved({ ...config(), contexts: [], 'current-context': '' }),
    args: ['--cluster=main', '--user=main'],
  }),
  'an unknown --context': () => ({ args: ['--context=x'], fails: /^--context: .* "x"; it has main$/ }),
  'an unknown --cluster': () => ({ args: ['--cluster=x'], fails: /^--cluster: .* "x"; it has main$/ }),
  'an unknown --user': () => ({ args: ['--user=x'], fails: /^--user: .* "x"; it has main$/ }),
  'an unknown current-context': ({ config }) => ({
    ...saved({ ...config(), 'current-context': 'x' }),
    fails: /^the current-context of \S+config is "x", but .* no such context; it has main/,
  }),
  'flags alone, with paths from the working folder': ({ cluster }) => ({
    files: { '.kube/config': '', 'work/ca': ca.cert, 'work/crt': dave.cert, 'work/key': dave.key },
    args: [`-s=${cluster.server}`, '--certificate-authority=ca', '--client-certificate=crt', '--client-key=key'],
    sees: { certificate: 'dave' },
  }),
  'the other global flags change nothing': () => ({
    args: [
      '-v=0',
      '-v',
      '0',
      '--v=0',
      '--request-timeout=30s',
      '--cache-dir',
      'c',
      '--disable-compression',
      '--match-server-version=false',
      '-n',
      'x',
    ],
  }),

  'a server with a path': ({ cluster }) => ({
    cluster: { server: `${cluster.server}/k8s/clusters/c-1/` },
    // `get --raw` would drop the path.
    kubectl: ['version'],
    sees: { ...token('SECRET'), path: '/k8s/clusters/c-1/version' },
  }),
  'a server by name': ({ port }) => ({
    cluster: { server: `https://localhost:${port}` },
    sees: { ...token('SECRET'), serverName: 'localhost' },
  }),
  'an http:// server gets impersonation, and no credential': ({ plain }) => ({
    cluster: { server: `http://${plain}` },
    user: { token: 'SECRET', as: 'bob' },
    sees: { cleartext: true, 'impersonate-user': 'bob' },
  }),
  'a server with no scheme is http://': ({ plain }) => ({ cluster: { server: plain }, sees: { cleartext: true } }),
  'a password in the URL': ({ plain }) => ({
    cluster: { server: `http://ann:p%40ss@${plain}` },
    sees: { cleartext: true, authorization: `Basic ${btoa('ann:p@ss')}` },
  }),
  'a password in the URL outranks a token': ({ port }) => ({
    cluster: { server: `https://ann:pass@127.0.0.1:${port}` },
    sees: { authorization: `Basic ${btoa('ann:pass')}` },
  }),
  'a server of another scheme': ({ plain }) => ({
    cluster: { server: `ftp://ann:SECRET@${plain}` },
    fails: /"ftp:\/\/127.* is not an https/,
  }),

  'tls-server-name': () => ({
    cluster: { 'tls-server-name': 'api.cluster.test' },
    sees: { ...token('SECRET'), serverName: 'api.cluster.test' },
  }),
  'tls-server-name as an IP': () => ({ cluster: { 'tls-server-name': '192.0.2.10' } }),
  'a wrong --tls-server-name': () => ({
    args: ['--tls-server-name=wrong.test'],
    fails: /wrong.test.*not in the cert's/,
  }),
  '--server drops tls-server-name': ({ cluster }) => ({
    cluster: { 'tls-server-name': 'wrong.test' },
    args: ['--server', cluster.server],
  }),
  'a wrong authority': () => ({ cluster: { 'certificate-authority-data': btoa(stranger.cert) }, fails: /certificate/ }),
  'no authority': () => ({ cluster: NO_CA, fails: /certificate/ }),
  "the system's authorities": ({ home }) => ({
    cluster: NO_CA,
    files: { roots: ca.cert },
    env: { SSL_CERT_FILE: `${home}/roots` },
  }),
  'several authorities': () => ({ cluster: { 'certificate-authority-data': btoa(`${stranger.cert}\n${ca.cert}`) } }),
  "the server's own certificate as the authority": () => ({
    cluster: { 'certificate-authority-data': btoa(serverCertificate.cert) },
  }),
  'an authority that is not PEM': () => ({
    cluster: { 'certificate-authority-data': btoa('no') },
    fails: /not a PEM certificate/,
  }),
  'a missing authority': () => ({
    cluster: { ...NO_CA, 'certificate-authority': 'nope' },
    fails: /certificate-authority: ENOENT.*nope/,
  }),
  'an authority as both file and data': () => ({
    cluster: { 'certificate-authority': 'ca' },
    files: { '.kube/ca': ca.cert },
    fails: /both/,
  }),
  'insecure-skip-tls-verify': () => ({ cluster: { ...NO_CA, 'insecure-skip-tls-verify': true } }),
  'insecure-skip-tls-verify with an authority': () => ({
    cluster: { 'insecure-skip-tls-verify': true },
    fails: /both/,
  }),
  '--insecure-skip-tls-verify drops the authority': () => ({
    cluster: { 'certificate-authority-data': btoa(stranger.cert) },
    args: ['--insecure-skip-tls-verify=true'],
  }),
  'the last spelling of a switch counts': () => ({
    cluster: NO_CA,
    args: ['--insecure-skip-tls-verify', '--insecure-skip-tls-verify=false'],
    fails: /certificate/,
  }),
  '--certificate-authority drops insecure-skip-tls-verify': () => ({
    cluster: { ...NO_CA, 'insecure-skip-tls-verify': true },
    files: { 'work/ca': stranger.cert },
    args: ['--certificate-authority=ca'],
    fails: /certificate/,
  }),

  'a client certificate': () => ({ user: CAROL, sees: { certificate: 'carol' } }),
  'a certificate with no key': () => ({ user: { ...CAROL, 'client-key-data': '' }, fails: /certificate has no key/ }),
  "a certificate with another's key": () => ({
    user: { ...CAROL, 'client-key-data': btoa(dave.key) },
    fails: /cannot be used/,
  }),
  'tokenFile outranks token': () => ({
    user: { token: 'a', tokenFile: 't' },
    files: { '.kube/t': 'b\n' },
    sees: token('b'),
  }),
  'token stands in for a missing tokenFile': () => ({ user: { token: 'SECRET', tokenFile: 'nope' } }),
  'tokenFile outranks even --token': () => ({
    user: { tokenFile: 't' },
    files: { '.kube/t': 'b' },
    args: ['--token=c'],
    sees: token('b'),
  }),
  'a missing tokenFile': () => ({ user: { tokenFile: 'nope' }, fails: /tokenFile: ENOENT.*nope/ }),
  'a token of two lines': () => ({ user: { token: 'SECRET\nSECRET' }, fails: /the token has a line break/ }),
  'basic authentication': () => ({
    user: { username: 'ann', password: 'old' },
    args: ['--password=pä:ss'],
    sees: { authorization: `Basic ${Buffer.from('ann:pä:ss').toString('base64')}` },
  }),
  'a token and a password': () => ({
    user: { token: 'SECRET', username: 'ann', password: 'SECRET' },
    fails: /both a token and/,
  }),
  impersonation: () => ({
    user: {
      ...CAROL,
      as: 'zoë',
      'as-uid': '7',
      'as-groups': ['a', 'b, c'],
      'as-user-extra': { 'acme.test/pro ject%': ['p', 'q'] },
    },
    sees: {
      certificate: 'carol',
      'impersonate-user': Buffer.from('zoë').toString('latin1'),
      'impersonate-uid': '7',
      'impersonate-group': 'a|b, c',
      'impersonate-extra-acme.test%2fpro%20ject%25': 'p|q',
    },
  }),
  'impersonation by flags': () => ({
    user: { ...CAROL, as: 'bob', 'as-groups': ['a'] },
    args: ['--as=eve', '--as-group=b', '--as-group', 'c,d', '--as-uid=8'],
    sees: { certificate: 'carol', 'impersonate-user': 'eve', 'impersonate-uid': '8', 'impersonate-group': 'b|c,d' },
  }),
  'a group with no user': () => ({ args: ['--as-group=a'], fails: /name a user with --as/ }),

  'proxy-url, which resolves the name': ({ proxies, port }) => ({
    cluster: { server: `https://api.cluster.test:${port}`, 'proxy-url': `http://ann:p%40ss@${proxies.http}` },
    sees: { ...token('SECRET'), serverName: 'api.cluster.test' },
    via: 'http api.cluster.test ann:p@ss',
  }),
  'proxy-url with TLS': ({ proxies }) => ({
    cluster: { 'proxy-url': `https://${proxies.https}` },
    via: 'https 127.0.0.1',
  }),
  'proxy-url with SOCKS': ({ proxies }) => ({
    cluster: { 'proxy-url': `socks5://${proxies.socks}` },
    env: { NO_PROXY: '*' },
    via: 'socks 127.0.0.1',
  }),
  'proxy-url with SOCKS and a password': ({ proxies, port }) => ({
    cluster: { server: `https://api.cluster.test:${port}`, 'proxy-url': `socks5://ann:p%40ss@${proxies.socks}` },
    sees: { ...token('SECRET'), serverName: 'api.cluster.test' },
    via: 'socks api.cluster.test ann:p@ss',
  }),
  'a proxy that refuses': ({ proxies }) => ({
    cluster: { 'proxy-url': `http://nobody:SECRET@${proxies.http}` },
    fails: /the proxy 127.* answered 407/,
  }),
  'proxy-url of another scheme': ({ proxies }) => ({
    cluster: { 'proxy-url': `ftp://a:SECRET@${proxies.http}` },
    fails: /proxy-url is not an/,
  }),
  'HTTPS_PROXY is not for loopback': ({ proxies }) => ({ env: { HTTPS_PROXY: `http://${proxies.http}` } }),
});

const credential = (status, apiVersion = EXEC_V1) => JSON.stringify({ apiVersion, kind: 'ExecCredential', status });
const plugin = (fields, user) => ({
  user: { ...user, exec: { apiVersion: EXEC_V1, interactiveMode: 'Never', ...fields } },
});
const printing = (output, fields, user) => plugin({ command: 'printf', args: ['%s', output], ...fields }, user);
/** Prints a token that is the value of a shell expression. */
const script = (value) => `#!/bin/sh\nprintf '${credential({ token: '%s' })}' "${value}"\n`;
const digestOf = (value) => createHash('sha256').update(JSON.stringify(value)).digest('hex');
const INFO_DIGEST = script('$(printf %s $KUBERNETES_EXEC_INFO | sha256sum | cut -c-64)');

compareWithKubectl({
  'a plugin on PATH': () => printing(credential({ token: 'SECRET', expirationTimestamp: '2099-01-01T00:00:00+01:00' })),
  'a plugin beside the file, with arguments and variables': () => ({
    ...plugin({ command: './bin/login', args: ['a b'], env: [{ name: 'B', value: 'file' }] }),
    files: { '.kube/bin/login': script('$1,$A,$B,$(basename "$PWD")') },
    env: { A: 'outer', B: 'outer' },
    sees: token('a b,outer,file,work'),
  }),
  KUBERNETES_EXEC_INFO: () => ({
    ...plugin({ command: './login', interactiveMode: 'IfAvailable' }),
    files: { '.kube/login': INFO_DIGEST },
    sees: token(digestOf({ kind: 'ExecCredential', apiVersion: EXEC_V1, spec: { interactive: false } })),
  }),
  provideClusterInfo: ({ cluster }) => {
    const config = { audience: 'a', retries: 2 };
    const spec = { cluster: { ...cluster, config }, interactive: false };
    return {
      ...plugin({ command: './login', provideClusterInfo: true }),
      cluster: {
        ...NO_CA,
        'certificate-authority': 'ca',
        extensions: [{ name: 'client.authentication.k8s.io/exec', extension: config }],
      },
      files: { '.kube/login': INFO_DIGEST, '.kube/ca': ca.cert },
      sees: token(digestOf({ kind: 'ExecCredential', apiVersion: EXEC_V1, spec })),
    };
  },
  'a v1beta1 plugin, with nulls as gcloud writes them': () =>
    printing(credential({ token: 'SECRET' }, `${EXEC_V1}beta1`), {
      apiVersion: `${EXEC_V1}beta1`,
      interactiveMode: undefined,
      env: null,
    }),
  'a plugin that gives a certificate': () => ({
    ...printing(credential({ clientCertificateData: carol.cert, clientKeyData: carol.key })),
    sees: { certificate: 'carol' },
  }),
  '--token outranks a plugin': () => ({ ...plugin({ command: 'false' }), args: ['--token=SECRET'] }),
  'a certificate outranks a plugin': () => ({ ...plugin({ command: 'false' }, CAROL), sees: { certificate: 'carol' } }),
  'a plugin is not run for http://': ({ plain }) => ({
    ...plugin({ command: 'false' }),
    cluster: { server: `http://${plain}` },
    sees: { cleartext: true },
  }),
  'a plugin in the working folder': () => ({
    ...plugin({ command: 'login-here' }),
    files: { 'work/login-here': script('SECRET') },
    env: { PATH: `.${delimiter}${process.env.PATH}` },
    fails: /only found from the working folder/,
  }),
  "a plugin's own PATH does not choose it": ({ home }) => ({
    ...printing(credential({ token: 'SECRET' }), { env: [{ name: 'PATH', value: `${home}/bin` }] }),
    files: { 'bin/printf': '#!/bin/sh\nexit 1\n' },
  }),
  'a plugin that fails': () => ({ ...plugin({ command: 'false' }), fails: /plugin "false" failed: it exited with 1/ }),
  'a plugin that is not installed': () => ({
    ...plugin({ command: 'no-such-login', installHint: 'Get it\nfrom IT.\n' }),
    fails: /"no-such-login" failed: it is not installed. Get it from IT.$/,
  }),
  'a plugin that prints a bare token': () => ({ ...printing('SECRET'), fails: /printed no ExecCredential/ }),
  'a plugin that prints half': () => ({ ...printing('{"token": "SECRET'), fails: /not JSON/ }),
  'a plugin that gives nothing': () => ({ ...printing(credential({})), fails: /neither a token nor/ }),
  'a plugin that gives half a certificate': () => ({
    ...printing(credential({ clientCertificateData: carol.cert })),
    fails: /has no key/,
  }),
  'a plugin with a bad expiry': () => ({
    ...printing(credential({ token: 'SECRET', expirationTimestamp: 'soon' })),
    fails: /status.expirationTimestamp/,
  }),
  'a plugin that answers in another version': () => ({
    ...printing(credential({ token: 'SECRET' }, `${EXEC_V1}beta1`)),
    fails: /answered in apiVersion/,
  }),
  'a v1alpha1 plugin': () => ({
    ...plugin({ command: 'true', apiVersion: `${EXEC_V1}alpha1` }),
    fails: /exec.apiVersion is/,
  }),
  'a plugin that needs a terminal': () => ({
    ...printing(credential({ token: 'SECRET' }), { interactiveMode: 'Always' }),
    fails: /not a terminal/,
  }),
  'an unknown interactiveMode': () => ({
    ...printing(credential({ token: 'SECRET' }), { interactiveMode: 'never' }),
    fails: /must be one of/,
  }),
  'a plugin with no command': () => ({ ...plugin({}), fails: /exec has no command/ }),
});

const FRESH = jwt({ exp: 4e9 });

/** A user whose id-token has expired. The issuer wants the client's secret where `findSecret` looks. */
async function expiredUser(t, findSecret, config) {
  const issuer = createServer(serverCertificate, async (request, reply) => {
    const form = new URLSearchParams(await text(request));
    reply.setHeader('Content-Type', 'application/json');
    if (request.url === '/dex/.well-known/openid-configuration')
      reply.end(JSON.stringify({ token_endpoint: `${url}/token` }));
    else if (findSecret(request.headers, form) === 'cli:SECRET' && form.get('refresh_token') === 'SECRET-1')
      reply.end(JSON.stringify({ access_token: 'unused', id_token: FRESH }));
    else reply.writeHead(400).end('{"error":"invalid_grant"}');
  });
  const url = `https://127.0.0.1:${await listen(t, issuer)}/dex`;
  const client = {
    'idp-issuer-url': url,
    'idp-certificate-authority-data': btoa(ca.cert),
    'client-id': 'cli',
    'client-secret': 'SECRET',
  };
  return {
    'auth-provider': {
      name: 'oidc',
      config: { ...client, 'id-token': jwt({ exp: 1 }), 'refresh-token': 'SECRET-1', ...config },
    },
  };
}
const inHeader = ({ authorization = '' }) => atob(authorization.slice(6));
const inForm = (_, form) => `${form.get('client_id')}:${form.get('client_secret')}`;

compareWithKubectl({
  'oidc with a valid id-token': async ({ t }) => ({
    user: await expiredUser(t, () => '', { 'id-token': FRESH }),
    sees: token(FRESH),
  }),
  'oidc refreshes, with the secret in a header': async ({ t }) => ({
    user: await expiredUser(t, inHeader),
    sees: token(FRESH),
  }),
  'oidc refreshes, with the secret in the form': async ({ t }) => ({
    user: await expiredUser(t, inForm),
    sees: token(FRESH),
  }),
  'oidc with a spent refresh-token': async ({ t }) => ({
    user: await expiredUser(t, inForm, { 'refresh-token': 'SECRET-0' }),
    fails: /answered 400 with "invalid_grant"/,
  }),
  'oidc with no refresh-token': async ({ t }) => ({
    user: await expiredUser(t, inForm, { 'refresh-token': '' }),
    fails: /sign in again/,
  }),
  'an unknown auth-provider': () => ({
    user: { 'auth-provider': { name: 'x' } },
    fails: /auth-provider "x" is not known/,
  }),
  'a plugin and an auth-provider': () => ({
    ...plugin({ command: 'true' }, { 'auth-provider': { name: 'oidc' } }),
    fails: /both exec and/,
  }),
});
