import { html, type Markup, page, type Rendering } from '../html.js';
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

/** What `/` shows a browser. */
export function indexPage(services: readonly ServiceLinks[]): Rendering {
  const rows = services.flatMap((service) => service.ports.map((port) => row(service, port)));
  const table = html`<table>
<thead><tr><th>Service</th><th>Port</th><th>Health</th><th>Under its own hostname</th><th>Under the prefix</th></tr></thead>
<tbody>${rows}</tbody>
</table>
<p class="muted">Web apps work best under their own hostname, where URLs built by scripts need no prefix.</p>`;
  return page(
    'Services · slashgate',
    html`<h1>Services</h1>${rows.length > 0 ? table : html`<p>There are none that you can reach.</p>`}`,
  );
}
