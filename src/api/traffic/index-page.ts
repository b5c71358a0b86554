import { html, type Markup, page } from '../html.js';
import type { PortLinks, ServiceLinks } from '../links.js';

function health({ ready, total }: PortLinks): Markup {
  const [tone, mark] = ready === 0 ? ['bad', '✕'] : ready < total ? ['partial', '◐'] : ['good', '●'];
  return html`<span class="${tone}">${mark} ${total === 0 ? 'no endpoints' : `${ready} of ${total} ready`}</span>`;
}

function row({ namespace, name }: ServiceLinks, port: PortLinks): Markup {
  return html`<tr>
<td><span class="muted">${namespace}/</span><strong>${name}</strong></td>
<td>${port.name} <span class="muted">${port.port}</span></td>
<td>${health(port)}</td>
<td><a href="${port.hostnameUrl}">${port.hostnameUrl.split('/')[2]}</a></td>
<td><a href="${port.url}">/${port.url.split('/').slice(3).join('/')}</a></td>
</tr>`;
}

const TITLE = 'Services · slashgate';
const EMPTY_PAGE = page(TITLE, html`<h1>Services</h1><p>There are none that you can reach.</p>`);
const [BEFORE_ROWS, AFTER_ROWS] = page(
  TITLE,
  html`<h1>Services</h1><table>
<thead><tr><th>Service</th><th>Port</th><th>Health</th><th>Under its own hostname</th><th>Under the prefix</th></tr></thead>
<tbody></tbody>
</table>
<p class="muted">Web apps work best under their own hostname, where URLs built by scripts need no prefix.</p>`,
).body.split(/(?<=<tbody>)/) as [string, string];

export const INDEX_HEADERS = EMPTY_PAGE.headers;

/** What `/` shows a browser, a row at a time. */
export async function* indexPage(services: AsyncIterable<ServiceLinks>): AsyncGenerator<string> {
  let rows = 0;
  for await (const service of services) {
    for (const port of service.ports) yield (rows++ === 0 ? BEFORE_ROWS : '') + row(service, port).text;
  }
  yield rows > 0 ? AFTER_ROWS : EMPTY_PAGE.body;
}
