type Child = Node | string | false | undefined;

/** Children are nodes or text. Nothing on this page is ever parsed as HTML, so names and messages stay text. */
export function element(tag: string, attributes: Record<string, string>, ...children: Child[]): HTMLElement {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter((child) => child !== false && child !== undefined));
  return made;
}

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

/** Replaces what is shown if it differs, and keeps the keyboard's focus on the same link. */
export function show(id: string, children: readonly HTMLElement[]): void {
  const parent = byId(id);
  if (
    children.length === parent.children.length &&
    children.every((child, i) => child.isEqualNode(parent.children[i] ?? null))
  )
    return;
  const focused = parent.contains(document.activeElement) && document.activeElement?.getAttribute('href');
  parent.replaceChildren(...children);
  if (focused)
    [...parent.querySelectorAll('a')]
      .find((link) => link.getAttribute('href') === focused)
      ?.focus({ preventScroll: true });
}

/** A mark as well as a colour, for those who cannot tell the colours apart. */
export function badge(tone: 'good' | 'partial' | 'bad', text: string): HTMLElement {
  return element('span', { class: tone }, `${{ good: '●', partial: '◐', bad: '✕' }[tone]} ${text}`);
}

export async function getJson<T>(path: string): Promise<T> {
  const reply = await fetch(path, { cache: 'no-store', signal: AbortSignal.timeout(10_000) });
  if (!reply.ok) throw new Error((await reply.json()).message, { cause: reply.status });
  return reply.json();
}
