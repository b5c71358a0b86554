// Keeps backends' pages and service workers off an origin that holds credentials. No check of a request could tell such
// a page from the user, so it must never run there. A policy that limits a page to its path can be got round, and the
// redirect of tabs is not enough alone, since a page can frame or post to the prefix.

import { isSameOrigin } from '../../access/other-origins.js';
import type { OwnReply, ReplyHead } from '../../model/client.js';
import { navigationOf } from '../../model/navigation.js';
import { SANDBOX_POLICY } from '../../model/own-headers.js';
import { settingsAt } from '../../table/resolve.js';
import type { Table } from '../../table/table.js';
import { withoutHeaders } from '../../wire/headers.js';
import type { ProxyContext, Writes } from '../context.js';
import type { Step } from '../pipeline.js';
import type { Router } from '../router.js';

/** A browser applies these to the whole origin. With `NEL`, for one, it would report every URL there to the backend's author. */
const FOR_THE_WHOLE_ORIGIN = /^(?:clear-site-data|nel|report-to|alt-svc|strict-transport-security|use-as-dictionary)$/i;

/**
 * A browser looks for a newer script each time it uses a service worker, and this one takes the worker's place and ends.
 * `Clear-Site-Data` would also wipe what trusted apps, and the server around a mounted gateway, have stored.
 */
const LAST_WORKER = `addEventListener('install', () => skipWaiting());
addEventListener('activate', (event) => event.waitUntil((async () => {
  await registration.unregister();
  for (const page of await clients.matchAll({ type: 'window' })) page.navigate(page.url).catch(() => {});
})()));
`;

function lastWorker(): OwnReply {
  // The old worker may have had a wider scope than its folder.
  const headers = ['Content-Type', 'text/javascript', 'Cache-Control', 'no-store', 'Service-Worker-Allowed', '/'];
  return { status: 200, headers, body: LAST_WORKER };
}

function isFromBrowser({ client, origin }: ProxyContext): boolean {
  const opensTab = client.method === 'GET' && navigationOf(client) === 'tab';
  return client.headers['sec-fetch-site'] !== undefined || opensTab || !isSameOrigin(client, origin);
}

/** Marks the requests whose reply is sandboxed. It comes before access, so that a worker ends even if the session has. */
export function sandboxStep(table: Table, router: Router): Step {
  function isOnSharedOrigin(context: ProxyContext): boolean {
    const { hostname, route, destination } = context;
    // A hostname without the context is shared with the proxies of other contexts. A chosen name is the operator's to keep apart.
    if (hostname?.chosen) return false;
    if (hostname) return router.contextLabel !== undefined && hostname.context === undefined && isFromBrowser(context);
    return !route || (destination?.owner.settings ?? settingsAt(table, route)).browse !== 'prefix';
  }

  return (context: Writes<'sandbox'>) => {
    if (!isOnSharedOrigin(context)) return undefined;
    if (context.client.headers['service-worker'] === 'script') {
      context.servedOwnPage = true;
      return lastWorker();
    }
    context.sandboxed = context.route !== undefined;
    context.sharesCookies = router.contextLabel !== undefined && isFromBrowser(context);
    return undefined;
  };
}

/** The reply filter that adds the policy. It stands beside the backend's own, and browsers enforce both. */
export function sandboxReply(head: ReplyHead, { sandboxed, client }: ProxyContext): undefined {
  if (!sandboxed || head.status < 200) return;
  // Browsers heed those headers only where they also send this one.
  if (client.headers['sec-fetch-site'] !== undefined)
    head.headers = withoutHeaders(head.headers, (name) => FOR_THE_WHOLE_ORIGIN.test(name));
  head.headers.push('Content-Security-Policy', SANDBOX_POLICY);
}
