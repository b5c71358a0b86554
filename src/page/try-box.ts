import type { Explanation } from '../api/explain.js';
import type { ProbeReport } from '../api/probe-endpoint.js';
import { badge, byId, element, getJson, show } from './dom.js';

type Fact = [label: string, value: string | HTMLElement];

async function explanation(query: string): Promise<Fact[]> {
  const { facts, refusal } = await getJson<Explanation>(`page/explain?${query}`);
  return refusal ? [...facts, ['Refused', badge('bad', refusal)]] : facts;
}

async function probe(query: string): Promise<Fact[]> {
  const report: Partial<ProbeReport> = await (await fetch(`page/probe?${query}`, { method: 'POST' })).json();
  if (!report.endpoints?.length) throw new Error(report.message);
  const outcomes = report.endpoints.map(
    ({ address, result, statusCode, message, durationMs }): Fact => [
      address,
      badge(result === 'failure' ? 'bad' : 'good', `${message || statusCode} in ${durationMs} ms`),
    ],
  );
  return [['Sent', `GET ${report.target} HTTP/1.1`], ...outcomes];
}

/** This page is another origin than the traffic listener and cannot read its replies, so Open uses a new tab. */
export function enableTryBox(trafficUrl: () => string): void {
  byId('try').addEventListener('submit', async (event) => {
    event.preventDefault();
    const url = byId<HTMLInputElement>('url').value.trim();
    const action = (event.submitter as HTMLButtonElement | null)?.value;
    if (action === 'open')
      window.open(/^https?:\/\//.test(url) ? url : `${trafficUrl()}/${url.replace(/^\//, '')}`, '_blank', 'noreferrer');
    const ask = action === 'probe' ? probe : explanation;
    const facts = await ask(`${new URLSearchParams({ url })}`).catch((error: Error): Fact[] => [
      ['Failed', badge('bad', error.message)],
    ]);
    show(
      'answer',
      facts.flatMap(([label, value]) => [element('dt', {}, label), element('dd', {}, value)]),
    );
  });
}
