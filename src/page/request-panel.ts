import type { ReplayResult, RequestRecord } from '../model/request-record.js';
import { call, getJson, urlOf } from './calls.js';
import { badge, byId, type Child, copy, element } from './dom.js';
import { currentPlace, linkTo } from './place.js';
import { editAndReplay, needsFillingIn, replay } from './replay.js';
import { factsOf, isForTheApi, partsOf, statusBadge, withoutPrefix } from './request-view.js';
import { show } from './show.js';

const SWITCHING_PROTOCOLS = 101;

const pathOf = (id: string): string => `api/v1/requests/${encodeURIComponent(id)}`;

function button(action: string, label: string, isOff = false): HTMLElement {
  return element('button', { 'data-action': action, ...(isOff && { disabled: '' }) }, label);
}

function whyNoCapture(record: RequestRecord): string {
  return isForTheApi(record)
    ? 'Requests for the Kubernetes API are never captured.'
    : 'Its query, headers and bodies were not captured, or have made room for newer ones. Send it again while capture is on.';
}

/** The chosen request, and what can be done with it. It stays after the gateway has dropped the request. */
export class RequestPanel {
  #id: string | undefined;
  record: RequestRecord | undefined;
  /** The gateway takes replays. */
  isWritable = true;
  #isReplaying = false;

  constructor() {
    byId('request').addEventListener('click', ({ target }) => {
      const { action } = (target as HTMLElement).dataset;
      const { record } = this;
      if (!action || !record) return;
      this.#act(action, record).catch((error: Error) => this.#tell(record, badge('bad', error.message)));
    });
  }

  async choose(id: string): Promise<void> {
    if (id === this.#id) return;
    this.#id = id;
    this.record = undefined;
    for (const part of ['request-head', 'request-result']) show(part, []);
    show('request-parts', [!id && element('p', { class: 'muted' }, 'Choose a request to see what happened to it.')]);
    if (!id) return;
    await this.#load(id).catch(
      ({ message }: Error) => id === this.#id && show('request-parts', [badge('bad', message)]),
    );
  }

  /** A tunnel's record changes when that closes, and a waiting request's when it ends, which also gives it a new id. */
  async refresh(): Promise<void> {
    const { record } = this;
    const mayChange = record?.waiting || (record?.status === SWITCHING_PROTOCOLS && record.capture);
    if (mayChange && this.#id) await this.#load(this.#id).catch(() => undefined);
  }

  async #load(id: string): Promise<void> {
    const record = await getJson<RequestRecord>(pathOf(id));
    if (id !== this.#id) return;
    this.record = record;
    show('request-head', this.#headOf(record));
    show('request-parts', partsOf(record));
  }

  #headOf(record: RequestRecord): Child[] {
    const { id, method, path, error, capture, replay: draft, replayOf } = record;
    const url = capture?.request.url ?? path;
    const refusal = this.isWritable ? draft?.refusal : 'this listener is read-only';
    const original =
      replayOf && element('a', { href: linkTo({ ...currentPlace(), request: replayOf }) }, 'the original');
    const actions = [
      button('curl', 'Copy as curl'),
      button('replay', 'Replay', refusal !== undefined),
      button('edit', 'Edit and replay', refusal !== undefined),
      element('a', { class: 'button', href: urlOf(`${pathOf(id)}/har`), download: 'request.har' }, 'Export as HAR'),
    ];
    return [
      element('h3', {}, statusBadge(record), ` ${method} ${withoutPrefix(url)}`),
      withoutPrefix(url) !== url && element('p', { class: 'muted' }, url),
      element('p', { class: 'muted' }, factsOf(record), original && ' · a replay of ', original),
      error && element('p', { class: 'bad' }, error),
      capture && element('div', { class: 'actions' }, ...actions),
      capture && refusal && element('p', { class: 'muted' }, `It cannot be replayed: ${refusal}.`),
      !capture && !record.waiting && element('p', { class: 'hint' }, whyNoCapture(record)),
    ];
  }

  async #act(action: string, record: RequestRecord): Promise<void> {
    const { id, replay: draft } = record;
    const showResult = (result: ReplayResult): void =>
      location.assign(linkTo({ ...currentPlace(), request: result.id }));
    if (action === 'curl') {
      const command = (await (await call(urlOf(`${pathOf(id)}/curl`))).text()).trimEnd();
      const said = (await copy(command)) ? 'Copied:' : 'This browser does not let the page copy, so select it:';
      this.#tell(
        record,
        element('p', { class: 'muted' }, said),
        element('pre', { class: 'command', tabindex: '0' }, command),
      );
    } else if (draft && (action === 'edit' || needsFillingIn(draft))) {
      editAndReplay(id, draft, showResult);
    } else if (draft && !this.#isReplaying) {
      this.#isReplaying = true;
      this.#tell(record, element('p', { class: 'muted' }, 'Waiting for the reply…'));
      const result = await replay(id, draft).finally(() => {
        this.#isReplaying = false;
      });
      this.#tell(record);
      if (result) showResult(result);
    }
  }

  #tell({ id }: RequestRecord, ...children: Child[]): void {
    if (id === this.record?.id) show('request-result', children);
  }
}
