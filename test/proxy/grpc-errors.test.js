import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import grpc from '@grpc/grpc-js';
import { GatewayError } from '../../dist/model/errors.js';
import { renderError } from '../../dist/render/error.js';
import { ROOT, run } from '../support/cli.js';
import { connectHttp2, grpcClient, http2Backend, LISTENERS, request2 } from '../support/http2.js';
import { needing } from '../support/programs.js';
import { P, rig, tempFile } from '../support/rig.js';
import { closedPort, until } from '../support/wire.js';

const failureOf = (client) => new Promise((resolve) => client.Say({ text: 'hi' }, resolve));
const deadService = async () => `web=grpc://127.0.0.1:${await closedPort()}`;

for (const [over, start] of LISTENERS) {
  test(`${over}: a gRPC client gets the cause, while metrics and the log keep the HTTP status`, async (t) => {
    const g = await start(t, { service: await deadService(), accessLog: true });
    const client = grpcClient(t, g);
    const [unary, [streaming]] = await Promise.all([failureOf(client), once(client.Chat(), 'error')]);
    for (const { code, details } of [unary, streaming]) {
      equal(code, grpc.status.UNAVAILABLE);
      match(details, /connection refused; is the backend running/);
    }
    const unknown = await failureOf(grpcClient(t, g, 'nope'));
    equal(unknown.code, grpc.status.UNIMPLEMENTED);
    match(unknown.details, /"nope" not found/);
    const statuses = g.logs.filter(({ message }) => message === 'request').map(({ status }) => status);
    deepEqual(statuses, [503, 503, 404]);
    match(await (await fetch(`${g.adminUrl}/metrics`)).text(), /^slashgate_requests_total\{.*code="503".*\} 2$/m);
  });

  test(`${over}: grpcurl shows the cause`, needing('grpcurl'), async (t) => {
    const g = await start(t, { service: await deadService() });
    const trust = g.ca ? ['-cacert', tempFile(t, 'ca.pem', g.ca)] : ['-plaintext'];
    const proto = ['-import-path', `${ROOT}test/fixtures`, '-proto', 'echo.proto'];
    const call = ['-authority', 'web.default.localhost', `127.0.0.1:${g.port}`, 'test.Echo/Say'];
    const { err } = await run(t, ['grpcurl', ...trust, ...proto, ...call]);
    match(err, /Code: Unavailable\s+Message: error trying to reach service: .*connection refused/);
  });
}

test('a missing token, a full service and a timeout each have their code and their flag', async (t) => {
  const locked = await rig(t, { tokenAuthFile: tempFile(t, 'tokens.csv', 'secret,ann,1\n') });
  equal((await failureOf(grpcClient(t, locked))).code, grpc.status.UNAUTHENTICATED);

  const backend = await http2Backend(t, () => {});
  const g = await rig(t, { service: `web=${backend.url}`, maxRequestsPerService: 1, firstByteTimeout: '100ms' });
  const client = grpcClient(t, g);
  const chat = client.Chat();
  chat.write({ text: 'hi' });
  await until('the call', () => backend.seen[0]);
  match((await failureOf(client)).message, /UNAVAILABLE.*--max-requests-per-service/);
  match((await once(chat.end(), 'error'))[0].message, /UNAVAILABLE.*--first-byte-timeout/);
});

test('a gRPC call that names no service is told how to', async (t) => {
  const { headers } = await request2(connectHttp2(t, await rig(t)), '/t.T/Say', {
    'content-type': 'application/grpc',
    body: 'x',
  });
  deepEqual([headers['grpc-status'], /names its service/.test(headers['grpc-message'])], ['12', true]);
});

test('any message stays text in grpc-message, and within what clients accept', () => {
  const caller = { method: 'POST', url: '/', headers: { ':method': 'POST', 'content-type': 'application/grpc+proto' } };
  const sent = (message) => renderError(new GatewayError('NotFound', message), caller).headers.at(-1);
  equal(sent('50% of "é"\r\nx: 😀'), '50%25 of "%C3%A9"%0D%0Ax: %F0%9F%98%80');
  const long = sent(`${'€'.repeat(799)}${'😀'.repeat(5000)}`);
  ok(long.length < 7500 && decodeURIComponent(long).startsWith('€€€'));
});

test('over HTTP/1.1, which gRPC does not use, the error stays an ordinary one', async (t) => {
  const g = await rig(t, { service: await deadService() });
  const reply = await g.send(`${P}/`, { method: 'POST', headers: ['Content-Type: application/grpc'] });
  deepEqual([reply.status, reply.json().reason], [503, 'ServiceUnavailable']);
});
