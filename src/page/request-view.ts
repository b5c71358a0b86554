// One request, as elements. Whatever a client or backend wrote becomes a text node, and nothing else.
import type { Capture, CapturedBody, Header, MASK, RequestRecord, RequestSummary } from '../model/request-record.js';
import { badge, type Child, element } from './dom.js';
import { figure } from './rates.js';

export const MASKED: typeof MASK = '***masked***';

export function clockTime(time: string): string {
  return new Date(time).toLocaleTimeString();
}

export function duration(ms: number): string {
  return ms < 1000 ? `${figure(ms)} ms` : `${figure(ms / 1000)} s`;
}

function size(bytes: number): string {
  return bytes < 1024 ? `${bytes} B` : `${figure(bytes / 1024)} KiB`;
}

export function statusBadge({ status, failed, waiting }: RequestSummary): HTMLElement {
  if (waiting) return badge('partial', 'waiting');
  const isClients = status >= 400 && status < 500;
  return badge(isClients ? 'partial' : failed ? 'bad' : 'good', `${status}`);
}

/** A path or URL from where the backend's part begins. The prefix would hide what tells requests apart. */
export function withoutPrefix(url: string): string {
  return url.replace(/^(?:[a-z]+:\/\/[^/]*)?(?:[^?]*?\/namespaces\/[^/]+\/(?:services|pods)\/[^/]+\/proxy(?=\/))?/, '');
}

export function whereTo({ namespace, service, pod }: RequestSummary): string {
  return pod ? `pod ${namespace}/${pod}` : service ? `${namespace}/${service}` : '';
}

export function isForTheApi({ namespace, service }: RequestSummary): boolean {
  return namespace === 'default' && service === 'kubernetes';
}

export function factsOf(request: RequestSummary): string {
  const { time, user, durationMs, firstByteMs, traceId } = request;
  const facts = [
    clockTime(time),
    whereTo(request),
    user && `by ${user}`,
    firstByteMs !== undefined && `first byte after ${duration(firstByteMs)}`,
    `${duration(durationMs)} ${request.waiting ? 'so far' : 'in all'}`,
    traceId && `trace ${traceId}`,
  ];
  return facts.filter(Boolean).join(' · ');
}

/** Each attempt's bar shows its part of the request's time. */
function attemptsOf({ attempts, durationMs: totalMs }: RequestSummary): Child[] {
  const rows = attempts.map(({ endpoint, startMs, durationMs, status, cause }, i) => {
    const isBad = cause !== undefined || status === undefined || status >= 500;
    const bar = element('span', { class: isBad ? 'bad' : 'good' });
    // The page's policy allows no style attribute, but does allow this.
    bar.style.marginLeft = `${Math.min(99, (100 * startMs) / (totalMs || 1))}%`;
    bar.style.width = `${(100 * durationMs) / (totalMs || 1)}%`;
    const result = cause?.replace(`${endpoint} `, '') ?? `${status ?? 'no reply'}`;
    return element(
      'div',
      { class: 'attempt' },
      element('span', {}, `${i + 1}. ${endpoint} `, badge(isBad ? 'bad' : 'good', result)),
      element('span', { class: 'track' }, bar),
      element('span', { class: 'muted number' }, duration(durationMs)),
    );
  });
  const none = element('p', { class: 'muted' }, 'None: the gateway answered by itself.');
  return [element('h4', {}, 'Attempts'), ...(rows.length > 0 ? rows : [none])];
}

function bodyOf(id: string, title: string, body: CapturedBody | undefined): HTMLElement {
  if (!body || body.bytes === 0)
    return element('div', { id }, element('h4', {}, title), element('p', { class: 'muted' }, 'None.'));
  const { bytes, complete, pretty, text, note } = body;
  const about = [size(bytes), note ?? (!complete && 'only its start is kept')].filter(Boolean).join(' · ');
  const shown = pretty ?? text;
  return element(
    'div',
    { id },
    element('h4', {}, `${title} `, element('span', { class: 'muted' }, about)),
    shown === undefined
      ? element('p', { class: 'muted' }, 'It is not text. The HAR file has its bytes.')
      : element('pre', { tabindex: '0' }, shown),
  );
}

/** A row for each name, with the values before and after the gateway. A sign as well as a colour marks a difference. */
function headerRows(before: Header[], after: Header[]): HTMLElement[] {
  const names = new Map([...after, ...before].map(([name]) => [name.toLowerCase(), name]));
  const valuesIn = (headers: Header[], key: string): string | undefined => {
    const values = headers.flatMap(([name, value]) => (name.toLowerCase() === key ? value : []));
    return values.length > 0 ? values.join('\n') : undefined;
  };
  const keys = new Set([...before, ...after].map(([name]) => name.toLowerCase()));
  return [...keys].map((key) => {
    const [was, is] = [valuesIn(before, key), valuesIn(after, key)];
    const change = was === is ? 'same' : was === undefined ? 'added' : is === undefined ? 'removed' : 'changed';
    const sign = { same: '', added: '+ ', removed: '− ', changed: '~ ' }[change];
    const cell = (value: string | undefined, word: string): HTMLElement =>
      value === undefined ? element('td', { class: 'muted' }, word) : element('td', {}, value);
    return element(
      'tr',
      { class: change },
      element('th', { scope: 'row' }, `${sign}${names.get(key)}`),
      cell(was, 'not sent'),
      // Two masked values look alike, and may not be.
      cell(change === 'same' && !is?.includes(MASKED) ? undefined : is, change),
    );
  });
}

type Side = [label: string, headers: Header[] | undefined];

/** If one side is missing, the other stands alone. */
function headersOf(id: string, title: string, ...sides: Side[]): Child {
  const [first, second] = sides.filter((side): side is [string, Header[]] => side[1] !== undefined);
  if (!first) return undefined;
  const rows = second
    ? headerRows(first[1], second[1])
    : first[1].map(([name, value]) =>
        element('tr', {}, element('th', { scope: 'row' }, name), element('td', {}, value)),
      );
  const heads = [title, first[0], second?.[0]].map((label) => label && element('th', { scope: 'col' }, label));
  return element(
    'table',
    { id, class: 'headers' },
    element('thead', {}, element('tr', {}, ...heads)),
    element('tbody', {}, ...rows),
  );
}

function headerTables({ request, backendRequest, backendReply, reply }: Capture): Child[] {
  const target = request.url.replace(/^[a-z]+:\/\/[^/]*/, '');
  const withStatus = (head: Capture['backendReply']): Header[] | undefined =>
    head && [['(status)', `${head.status}`], ...head.headers];
  return [
    headersOf(
      'request-headers',
      'Request headers',
      ['The client sent', [['(path)', target], ...request.headers]],
      ['The backend got', backendRequest && [['(path)', backendRequest.target], ...backendRequest.headers]],
    ),
    headersOf(
      'reply-headers',
      'Reply headers',
      ['The backend sent', withStatus(backendReply)],
      ['The client got', withStatus(reply)],
    ),
    headersOf('trailers', 'Trailers', ['The client got', reply?.trailers?.length ? reply.trailers : undefined]),
  ];
}

/** The bodies come first, since the reply's is what explains a failure. */
export function partsOf(record: RequestRecord): Child[] {
  const { capture } = record;
  if (!capture) return attemptsOf(record);
  const bodies = [
    bodyOf('request-body', 'Request body', capture.request.body),
    bodyOf('reply-body', 'Reply body', capture.reply?.body),
  ];
  return [
    capture.outcome && element('p', {}, capture.outcome),
    element('div', { class: 'bodies' }, ...bodies),
    ...attemptsOf(record),
    ...headerTables(capture),
  ];
}
