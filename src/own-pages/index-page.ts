import type { PortLinks, ServiceLinks } from '../api/links.js';
import type { PortStates, State } from '../api/verdict.js';
import { html, type Markup, page, type Rendering } from '../render/html.js';

function health({ ready, total }: PortLinks, state: State | undefined): Markup {
  const count = total === 0 ? 'no endpoints' : `${ready} of ${total} ready`;
  if (state === 'failing') return html`<span class="bad">✕ failing${ready === 0 && `, ${count}`}</span>`;
  if (state === 'degraded') return html`<span class="partial">◐ degraded${ready < total && `, ${count}`}</span>`;
  if (state === 'ok') return html`<span class="good">● ${count}</span>`;
  return html`<span class="muted">○ ${count}, not probed</span>`;
}

function row({ namespace, name }: ServiceLinks, port: PortLinks, states: PortStates, hostnames: boolean): Markup {
  return html`<tr>
<td><span class="muted">${namespace}/</span><strong>${name}</strong></td>
<td>${port.name} <span class="muted">${port.port}</span></td>
<td>${health(port, states[`${namespace}/${name}:${port.port}`])}</td>
${hostnames && html`<td>${port.hostnameUrl && html`<a href="${port.hostnameUrl}">${port.hostnameUrl.split('/')[2]}</a>`}</td>`}
<td><a href="${port.url}">/${port.url.split('/').slice(3).join('/')}</a></td>
</tr>`;
}

const TITLE = 'Services · slashgate';
/** A browser keeps a service worker until it looks for a newer script, and the gateway then ends those of untrusted apps. */
const RENEW_WORKERS = html`navigator.serviceWorker?.getRegistrations().then((all) => all.forEach((one) => one.update().catch(() => {})))`;

function noteFor(hasHostnames: boolean, sandboxes: boolean): Markup {
  if (sandboxes) {
    return hasHostnames
      ? html`Web apps run under their own hostname, and a browser that opens the prefix is sent there.`
      : html`From here, services have no hostnames, so their pages are sandboxed and have no cookies or storage. Give the gateway --domain, or trust an app with this origin by --set NAME:browse=prefix.`;
  }
  return hasHostnames
    ? html`Web apps work best under their own hostname, where URLs built by scripts need no prefix.`
    : html`Web apps work best under their own hostname. From here, that needs the gateway's --domain.`;
}

/** Chrome and Firefox resolve names under `localhost` themselves, and others ask the system. The port is the example. */
function localhostAdvice(domain: string, { hostnameUrl }: PortLinks, sandboxes: boolean): Markup | undefined {
  if (!/(?:^|\.)localhost$/.test(domain)) return undefined;
  const name = /\/\/([^:/]+\.localhost)[:/]/.exec(hostnameUrl)?.[1] ?? `NAME.NAMESPACE.${domain}`;
  const prefix = !sandboxes && html` The links under the prefix work without that.`;
  return html`<p class="muted">If a link finds no server: Safari and many programs do not resolve names under .localhost. Use Chrome, Edge or Firefox, or add the link's hostname to your hosts file, as in <code>127.0.0.1 ${name}</code>.${prefix}</p>`;
}

function indexDocument(content: Markup, sandboxes: boolean): Rendering {
  return page(TITLE, content, sandboxes ? { script: RENEW_WORKERS } : {});
}

export interface IndexOptions {
  who?: Markup;
  /** The domain of the services' hostnames, or empty. */
  domain: string;
  /** The ports may have a `hostnameUrl`. */
  hostnames?: boolean;
  /** Backends' pages may not run on this origin. */
  sandboxes: boolean;
  /** The status page's verdicts. Its reasons are for operators. */
  states?: PortStates;
}

export function indexHeaders(sandboxes: boolean): Rendering['headers'] {
  return indexDocument(html``, sandboxes).headers;
}

/** What `/` shows a browser, a row at a time. */
export async function* indexPage(
  services: AsyncIterable<ServiceLinks>,
  { who, domain, hostnames = domain !== '', sandboxes, states = {} }: IndexOptions,
): AsyncGenerator<string> {
  const aroundRows = (advice?: Markup): [string, string] =>
    indexDocument(
      html`${who}<h1>Services</h1><p class="muted">${noteFor(hostnames, sandboxes)}</p>${advice}<table>
<thead><tr><th>Service</th><th>Port</th><th>Endpoints</th>${hostnames && html`<th>Under its own hostname</th>`}<th>Under the prefix</th></tr></thead>
<tbody></tbody>
</table>`,
      sandboxes,
    ).body.split(/(?<=<tbody>)/) as [string, string];
  let rows = 0;
  for await (const service of services) {
    for (const port of service.ports) {
      const before = rows++ === 0 ? aroundRows(localhostAdvice(domain, port, sandboxes))[0] : '';
      yield before + row(service, port, states, hostnames).text;
    }
  }
  const none = html`<p>There are none that you can reach.</p>`;
  yield rows > 0 ? aroundRows()[1] : indexDocument(html`${who}<h1>Services</h1>${none}`, sandboxes).body;
}
