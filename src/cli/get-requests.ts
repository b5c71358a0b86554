// `slashgate get requests`, and `slashgate get request ID`.
import { setTimeout as sleep } from 'node:timers/promises';
import { counted, printable } from '../base/text.js';
import type { CapturedBody, Header, RequestList, RequestRecord, RequestSummary } from '../model/request-record.js';
import type { AdminClient } from './admin-client.js';
import { columns } from './columns.js';

const WATCH_POLL_MS = 250;
const HEADINGS = ['ID', 'TIME', 'STATUS', 'METHOD', 'SERVICE', 'DURATION', 'PATH', 'ERROR'];

export interface RequestFlags {
  namespace?: string;
  service?: string;
  status?: string;
  output?: 'json';
  watch?: boolean;
}

function placeOf({ namespace, service, pod }: RequestSummary): string {
  return namespace === undefined ? '<none>' : `${namespace}/${service ?? pod}`;
}

function rowOf(request: RequestSummary): (string | number)[] {
  const { id, time, status, method, durationMs, path, error = '', replayOf } = request;
  const clock = new Date(time).toTimeString().slice(0, 8);
  return [
    id,
    clock,
    status || '-',
    replayOf ? `${method} (replay)` : method,
    placeOf(request),
    `${Math.round(durationMs)}ms`,
    path,
    error,
  ];
}

function section(title: string, headers: Header[], body?: CapturedBody): string[] {
  const text = body && (body.pretty ?? body.text ?? `<${counted(body.bytes, 'byte')}, not text>`);
  const bodyLines = text === undefined ? [] : ['', ...text.split(/\r?\n/), ...(body?.note ? [`(${body.note})`] : [])];
  return ['', title, ...[...headers.map((header) => header.join(': ')), ...bodyLines].map((line) => `  ${line}`)];
}

function describe(record: RequestRecord): string {
  const { id, time, method, path, status, error, pod, user, durationMs, traceId, replayOf, attempts, capture } = record;
  const facts = {
    Id: id,
    Time: time,
    Request: `${method} ${path}`,
    Status: status || undefined,
    Error: error,
    Outcome: capture?.outcome,
    Service: placeOf(record),
    Pod: pod,
    User: user,
    Duration: `${durationMs}ms`,
    Trace: traceId,
    'Replay of': replayOf,
  };
  const rows = Object.entries(facts).flatMap(([name, value]) => (value === undefined ? [] : [[`${name}:`, value]]));
  for (const [i, attempt] of attempts.entries())
    rows.push([
      `Attempt ${i + 1}:`,
      `${attempt.endpoint}, ${attempt.durationMs}ms: ${attempt.cause ?? attempt.status ?? 'no reply'}`,
    ]);
  if (!capture)
    return `${columns(rows)}\n\nHeaders and bodies are kept only with --inspect, the setting inspect, or the status page's switch.`;
  const { request, backendRequest, backendReply, reply } = capture;
  const lines = [
    section(`The client sent ${method} ${request.url}`, request.headers, request.body),
    backendRequest ? section(`The backend got ${method} ${backendRequest.target}`, backendRequest.headers) : [],
    backendReply ? section(`The backend answered ${backendReply.status}`, backendReply.headers) : [],
    reply ? section(`The client got ${reply.status}`, [...reply.headers, ...(reply.trailers ?? [])], reply.body) : [],
  ];
  return [columns(rows), ...lines.flat().map((line) => printable(line.replaceAll('\t', '  ').trimEnd()))].join('\n');
}

export async function getRequests(client: AdminClient, id: string | undefined, flags: RequestFlags): Promise<void> {
  const { namespace = '', service = '', status = '', output, watch } = flags;
  if (id) {
    const record = await client.get<RequestRecord>(`/api/v1/requests/${encodeURIComponent(id)}`);
    console.log(output ? JSON.stringify(record, null, 2) : describe(record));
    return;
  }
  const read = (more = {}): Promise<RequestList> =>
    client.get(`/api/v1/requests?${new URLSearchParams({ namespace, service, status, ...more })}`);
  let list = await read();
  if (!watch) {
    if (output) console.log(JSON.stringify(list, null, 2));
    else if (list.items.length > 0) console.log(columns([HEADINGS, ...list.items.reverse().map(rowOf)]));
    else console.error('No requests found.');
    return;
  }
  const widths: number[] = [];
  for (let heading = [HEADINGS]; ; heading = []) {
    const { items, metadata } = list;
    if (metadata.missed > 0) console.error(`${counted(metadata.missed, 'request')} came too fast to be listed.`);
    items.reverse();
    const text = output
      ? items.map((item) => JSON.stringify(item)).join('\n')
      : columns([...heading, ...items.map(rowOf)], '', widths);
    if (text) console.log(text);
    await sleep(WATCH_POLL_MS);
    list = await read({ after: metadata.cursor, limit: 1000 });
  }
}
