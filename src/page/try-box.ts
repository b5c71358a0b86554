import type { PageExplanation } from '../admin/status-routes.js';
import type { Trial } from '../admin/trial.js';
import { getJson, urlOf } from './calls.js';
import { badge, byId, type Child, element, newTabLink } from './dom.js';
import { show } from './show.js';

type Fact = [label: string, ...value: Child[]];

const TONES = { success: 'good', warning: 'partial', failure: 'bad' } as const;

function factsOf({ facts, refusal }: PageExplanation): Fact[] {
  return refusal ? [...facts, ['Refused', badge('bad', refusal)]] : facts;
}

async function explain(url: string): Promise<Fact[]> {
  return factsOf(await getJson<PageExplanation>('page/explain', { url }));
}

/** This page is another origin than the traffic listener and cannot read its replies, so it takes a new tab. */
async function open(url: string, signal: AbortSignal): Promise<Fact[]> {
  const explanation = await getJson<PageExplanation>('page/explain', { url });
  signal.throwIfAborted();
  if (!explanation.url) throw new Error('the gateway does not know its own address, so give a whole URL');
  window.open(explanation.url, '_blank', 'noopener');
  return [['Opens', newTabLink(explanation.url, explanation.url)], ...factsOf(explanation)];
}

async function probe(url: string, signal: AbortSignal): Promise<Fact[]> {
  const reply = await fetch(urlOf('page/probe', { url }), { method: 'POST', signal });
  const { target, message, notes = [], endpoints = [] }: Partial<Trial> = await reply.json();
  if (endpoints.length + notes.length === 0) throw new Error(message);
  const outcomes = endpoints.map(
    ({ address, result, statusCode, message: finding, durationMs, unready }): Fact => [
      address,
      badge(TONES[result], `${finding || statusCode}`),
      element('span', { class: 'muted' }, ` · ${durationMs} ms`, unready && ` · gets no traffic: ${unready}`),
    ],
  );
  return [
    ...notes.map((note): Fact => ['A client gets', badge(note.startsWith('5') ? 'bad' : 'partial', note)]),
    ...(outcomes.length > 0 ? [['Sent', `GET ${target} HTTP/1.1`] satisfies Fact] : []),
    ...outcomes,
  ];
}

function showFacts(facts: Fact[]): void {
  show(
    'answer',
    facts.flatMap(([label, ...value]) => [element('dt', {}, label), element('dd', {}, ...value)]),
  );
}

/** A new try aborts the one before. */
export function enableTryBox(): void {
  let latest: AbortController | undefined;
  byId('try').addEventListener('submit', async (event) => {
    event.preventDefault();
    latest?.abort();
    latest = new AbortController();
    const { signal } = latest;
    const url = byId<HTMLInputElement>('url').value.trim();
    const action = (event.submitter as HTMLButtonElement | null)?.value;
    const ask = action === 'probe' ? probe : action === 'open' ? open : explain;
    showFacts([['Waiting for', url]]);
    const facts = await ask(url, signal).catch((error: Error): Fact[] => [['Failed', badge('bad', error.message)]]);
    if (!signal.aborted) showFacts(facts);
  });
}
