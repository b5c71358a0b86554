// Redraws that a user does not notice: what stays the same stays the same node, and nothing moves under a pressed button.
import { byId, type Child, element } from './dom.js';
import morphdom from './morphdom.js';

/** While the pointer is down: what is to be shown once it is up, by element id. */
let held: Map<string, Child[]> | undefined;

function release(): void {
  const waiting = held ?? [];
  held = undefined;
  for (const [id, children] of waiting) show(id, children);
}

/** A browser drops both when their node is moved. Returns the function that puts them back. */
function keepFocusAndSelection(parent: HTMLElement): () => void {
  const focused = parent.contains(document.activeElement) ? (document.activeElement as HTMLElement) : undefined;
  const selection = getSelection();
  const { anchorNode, anchorOffset = 0, focusNode, focusOffset = 0, isCollapsed } = selection ?? {};
  const isThere = (node: Node, offset: number): boolean =>
    node.isConnected && offset <= (node.nodeValue ?? node.childNodes).length;
  return () => {
    if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
    if (isCollapsed || !anchorNode || !focusNode) return;
    const isInside = parent.contains(anchorNode) || parent.contains(focusNode);
    if (isInside && isThere(anchorNode, anchorOffset) && isThere(focusNode, focusOffset))
      selection?.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  };
}

/** Makes these the element's children. One with a `data-key` is matched by that, wherever it has moved to. */
export function show(id: string, children: Child[]): void {
  if (held) {
    held.set(id, children);
    return;
  }
  const parent = byId(id);
  const restore = keepFocusAndSelection(parent);
  morphdom(parent, element(parent.localName, {}, ...children), {
    childrenOnly: true,
    getNodeKey: (node) => (node instanceof HTMLElement ? node.dataset.key : undefined),
    onBeforeElUpdated: (from, to) => !from.isEqualNode(to),
  });
  restore();
}

window.addEventListener('pointerdown', ({ button }) => {
  if (button === 0) held ??= new Map();
});
// The click comes after these, in the same task.
for (const type of ['pointerup', 'pointercancel', 'blur']) window.addEventListener(type, () => setTimeout(release));
// A menu or a dialog may have taken the `pointerup`.
window.addEventListener('pointermove', ({ buttons }) => buttons === 0 && release());
