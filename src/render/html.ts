import { createHash } from 'node:crypto';
import type { Caller } from '../model/caller.js';
import type { RawHeaders } from '../wire/headers.js';

export interface Rendering {
  headers: RawHeaders;
  body: string;
}

/** Text that is already markup. Only the `html` tag makes one, so nothing else reaches a page unescaped. */
class Markup {
  constructor(readonly text: string) {}
}

export type { Markup };

type Part = Markup | string | number | false | undefined | readonly Part[];

function render(part: Part): string {
  if (part instanceof Markup) return part.text;
  if (Array.isArray(part)) return part.map(render).join('');
  return part === false || part === undefined
    ? ''
    : `${part}`.replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
}

export function html(strings: TemplateStringsArray, ...parts: Part[]): Markup {
  return new Markup(strings.reduce((text, next, i) => text + render(parts[i - 1]) + next));
}

export function wantsHtml({ headers: { accept } }: Pick<Caller, 'headers'>): boolean {
  return (
    /^\s*text\/html\b/i.test(accept ?? '') ||
    (/text\/html(?!;\s*q=0(\.0*)?\s*(,|$))/i.test(accept ?? '') && !/json/i.test(accept ?? ''))
  );
}

const STYLE = html`
:root { color-scheme: light dark; --muted: light-dark(#59636e, #9aa4af); --line: light-dark(#d8dee4, #363d45) }
body { font: 15px/1.55 system-ui, sans-serif; max-width: 76rem; margin: 3rem auto; padding: 0 1.25rem }
h1 { font-size: 1.5rem; margin: 0 0 .5rem }
p, td { overflow-wrap: anywhere }
a { color: light-dark(#0b5cc4, #6cb0ff) }
table { border-collapse: collapse; table-layout: fixed; width: 100%; margin: 1.5rem 0 }
th, td { text-align: left; padding: .55rem 1rem .55rem 0; border-bottom: 1px solid var(--line); vertical-align: top }
th { box-sizing: border-box } th:nth-child(1) { width: 17% } th:nth-child(2) { width: 10% } th:nth-child(3) { width: 9.5rem }
th:nth-child(4):not(:last-child) { width: 24% } td:last-child { padding-right: 0 }
@media (max-width: 56rem) {
  body { margin-top: 1.5rem } thead { display: none } table, tbody { display: block }
  tr { display: flex; flex-wrap: wrap; gap: .2rem 1rem; padding: .7rem 0; border-top: 1px solid var(--line) }
  td { padding: 0; border: 0; min-width: 0 } td:first-child, td:nth-child(n + 4) { width: 100% }
}
th, .muted { color: var(--muted); font-weight: 400; font-size: .875rem }
.good { color: light-dark(#17733a, #57d17c) } .partial { color: light-dark(#8a5a00, #e5b143) } .bad { color: light-dark(#c2202c, #ff8a84) }
form { display: flex; gap: .5rem; align-items: center; margin: 1.5rem 0; flex-wrap: wrap }
input, button { font: inherit; padding: .4rem .7rem } input { flex: 1; max-width: 28rem }
.button { display: inline-block; padding: .5rem 1rem; border: 1px solid; border-radius: 6px; text-decoration: none }
.who { justify-content: flex-end; margin: 0; overflow-wrap: anywhere } .who button { padding: .1rem .5rem }`;

export interface PageOptions {
  /** The one script that may run. It must not vary, and may fetch from anywhere. */
  script?: Markup;
  /** No page may show it in a frame, where a click could be stolen. */
  unframed?: boolean;
}

/** A whole page, which can load nothing. Its policy has no `form-action`, which would also bind a form's redirects. */
export function page(title: string, content: Markup, { script, unframed }: PageOptions = {}): Rendering {
  const document = html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<link rel="icon" href="data:,">
<style>${STYLE}</style>
<main>${content}</main>${script && html`<script>${script}</script>`}
</html>
`;
  const scripts = script
    ? `script-src 'sha256-${createHash('sha256').update(script.text).digest('base64')}'; connect-src *; worker-src 'self'; `
    : '';
  const policy = `default-src 'none'; style-src 'unsafe-inline'; img-src data:; ${scripts}frame-ancestors '${unframed ? 'none' : 'self'}'`;
  return {
    headers: ['Content-Type', 'text/html; charset=utf-8', 'Content-Security-Policy', policy],
    body: document.text,
  };
}
