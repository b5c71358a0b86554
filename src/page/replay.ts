import type { Header, Replay, ReplayDraft, ReplayResult } from '../model/request-record.js';
import { getJson } from './calls.js';
import { byId } from './dom.js';
import { MASKED } from './request-view.js';
import { show } from './show.js';

const SAFE_METHODS = ['GET', 'HEAD', 'OPTIONS'];

const field = (name: string): HTMLInputElement => byId<HTMLInputElement>(`replay-${name}`);

export function leftOutOf({ leftOut }: ReplayDraft): string {
  return leftOut.length > 0 ? `It is sent without ${leftOut.join(', ')}.` : '';
}

export function needsFillingIn({ target }: ReplayDraft): boolean {
  return target.includes(MASKED);
}

/** Resolves to the new request, or to undefined if the user thinks better of it. */
export async function replay(id: string, draft: ReplayDraft, edits: Replay = {}): Promise<ReplayResult | undefined> {
  const { method, target } = { ...draft, ...edits };
  const question = `Send ${method} ${target} again? It may change something. ${edits.headers ? '' : leftOutOf(draft)}`;
  if (!SAFE_METHODS.includes(method) && !confirm(question.trim())) return undefined;
  const body = JSON.stringify({ ...edits, confirm: true });
  // A backend may take as long as traffic allows.
  return getJson(`api/v1/requests/${encodeURIComponent(id)}/replay`, {}, { method: 'POST', body, signal: null });
}

/** @throws for a line that is no header. */
function headersIn(text: string): Header[] {
  const lines = text.split('\n').filter((line) => line.trim());
  return lines.map((line) => {
    const [, name, value = ''] = /^\s*([^\s:]+)\s*:(.*)$/.exec(line) ?? [];
    if (!name) throw new Error(`"${line}" is not a header: write Name: value`);
    return [name, value.trim()];
  });
}

/** Opens the form. It stays open, with its edits, until a replay has been answered. */
export function editAndReplay(id: string, draft: ReplayDraft, onResult: (result: ReplayResult) => void): void {
  const dialog = byId<HTMLDialogElement>('replay');
  const { method, target, headers, body = '' } = draft;
  const given = { method, target, headers: headers.map(([name, value]) => `${name}: ${value}`).join('\n'), body };
  for (const [name, value] of Object.entries(given)) field(name).value = value;
  field('body').placeholder = draft.body === undefined ? 'Left empty, the captured body is sent, if there is one.' : '';
  // A form changes line endings, so only a field that differs from what it showed counts as edited.
  const shown = new Map(Object.keys(given).map((name) => [name, field(name).value]));
  const isEdited = (name: string): boolean => field(name).value !== shown.get(name);
  const editsOf = (): Replay => ({
    ...(isEdited('method') && { method: field('method').value.trim().toUpperCase() }),
    ...(isEdited('target') && { target: field('target').value.trim() }),
    ...(isEdited('headers') && { headers: headersIn(field('headers').value) }),
    ...(isEdited('body') && { body: field('body').value.replaceAll('\n', body.includes('\r\n') ? '\r\n' : '\n') }),
  });
  show('replay-note', [needsFillingIn(draft) && `Fill in or remove each ${MASKED}. `, leftOutOf(draft)]);
  show('replay-problem', []);
  field('cancel').onclick = () => dialog.close();
  dialog.onsubmit = async (event) => {
    event.preventDefault();
    field('send').disabled = true;
    try {
      const result = await replay(id, draft, editsOf());
      if (!result) return;
      dialog.close();
      onResult(result);
    } catch (error) {
      show('replay-problem', [(error as Error).message]);
    } finally {
      field('send').disabled = false;
    }
  };
  dialog.showModal();
}
