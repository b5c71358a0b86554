import type { State, Verdict } from '../api/verdict.js';

export type Child = Node | string | false | undefined;
export type Tone = 'good' | 'partial' | 'bad' | 'unknown';

const MARKS: Record<Tone, string> = { good: '●', partial: '◐', bad: '✕', unknown: '○' };
export const TONES: Record<State, Tone> = {
  ok: 'good',
  degraded: 'partial',
  failing: 'bad',
  unchecked: 'unknown',
  'not served': 'unknown',
};

/** Children are nodes or text. Nothing on this page is ever parsed as HTML, so names and messages stay text. */
export function element(tag: string, attributes: Record<string, string>, ...children: Child[]): HTMLElement {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter((child): child is Node | string => Boolean(child)));
  return made;
}

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

/** A mark as well as a colour, for those who cannot tell the colours apart. */
export function badge(tone: Tone, text: string): HTMLElement {
  return element('span', { class: tone }, `${MARKS[tone]} ${text}`);
}

export function newTabLink(href: string, text: string): HTMLElement {
  return element('a', { href, target: '_blank', rel: 'noopener' }, text);
}

/** Resolves to whether it worked. Over plain HTTP, only a page at `localhost` has a clipboard. */
export async function copy(text: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return false;
  }
}

export function copyButton(label: string, text: string): HTMLElement {
  return element('button', { 'data-copy': text, 'aria-label': `${label} ${text}` }, label);
}

// A redraw keeps no listener of an element's own, and soon puts the label back.
window.addEventListener('click', async ({ target }) => {
  if (target instanceof HTMLElement && target.dataset.copy)
    target.textContent = (await copy(target.dataset.copy)) ? 'Copied' : 'Select it to copy';
});

function ago(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 1) return 'just now';
  if (seconds < 120) return `${seconds} s ago`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min ago` : `${Math.floor(seconds / 3600)} h ago`;
}

/** The age is apart from the reason, so that the reason's text stays as it is, and can be selected. */
export function reasonOf({ state, why, ageMs }: Verdict): Child[] {
  const isTrouble = state === 'failing' || state === 'degraded';
  return [
    why && element('span', { class: isTrouble ? '' : 'muted' }, why),
    ageMs !== undefined && ' ',
    ageMs !== undefined && element('span', { class: 'muted age' }, `· ${ago(ageMs)}`),
  ];
}
