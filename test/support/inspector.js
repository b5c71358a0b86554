// The inspector's API, for a gateway of `rig`.
import { until } from './wire.js';

export const REQUESTS = '/api/v1/requests';

export const listed = async (g, query = '') => (await g.admin(`${REQUESTS}?${query}`)).items;

/** The newest request that fits, in full. */
export async function latest(g, query = '') {
  const { id } = await until(`a request like ${query}`, async () => (await listed(g, query))[0]);
  return g.admin(`${REQUESTS}/${id}`);
}

export const textAt = async (g, path, options) => (await fetch(g.adminUrl + path, options)).text();

export const replay = (g, { id }, edits = {}, headers = {}) =>
  g.admin(`${REQUESTS}/${id}/replay`, { method: 'POST', body: JSON.stringify(edits), headers });

export const valueIn = ({ headers }, wanted) => headers.find(([name]) => name.toLowerCase() === wanted)?.[1];

/** The options of `send` for a POST whose body comes with its head. */
export const posting = (body, headers = []) => ({
  method: 'POST',
  body,
  headers: [`Content-Length: ${body.length}`, ...headers],
});

/** Sends many requests on one connection, and waits for their replies. */
export async function flood(g, count, targetOf) {
  const client = g.connect();
  for (let i = 0; i < count; i++) g.open(targetOf(i), { client });
  await until('the flood to be answered', () => client.text.split('HTTP/1.1 ').length > count);
}
