// The setting `public-paths`. Nobody is identified on such a path, so its reply is the same for a user and for a stranger.

import type { WatchEntry, Watched } from '../access/access-watch.js';
import { bearerIn } from '../access/credentials.js';
import type { Gate } from '../access/gate.js';
import { andThen } from '../base/promises.js';
import type { Caller, PublicAccess } from '../model/caller.js';
import { GatewayError } from '../model/errors.js';
import type { Route } from '../model/route.js';
import { findPort } from '../model/service.js';
import type { Table } from '../table/table.js';
import { splitQuery } from '../url/normalize.js';
import { restForms } from '../url/path-forms.js';
import type { Writes } from './context.js';
import type { Step } from './pipeline.js';

/**
 * In a decoded path: what may still climb out of a prefix, at a server that decodes twice, drops control characters,
 * takes overlong UTF-8, or has several of the habits that `pathForms` tries one at a time.
 */
const MAY_CLIMB = /[/\\]\.\.|%(?:25|2e|2f|5c|u)|[\p{Cc}\ufffd]/iu;

/**
 * An app's reply can show whether a bearer was withheld, and so whether it is in the token file. Shorter ones than this
 * are slowed as guesses. Longer ones are not, since an app may have many users at one address.
 */
const UNGUESSABLE_LENGTH = 24;

/** Whether the path is among `patterns` however a backend reads it, which includes not decoding it at all. */
function hasPublicPath(route: Route, patterns: readonly string[]): boolean {
  const isListed = (path: string): boolean =>
    patterns.some((pattern) => (pattern.endsWith('*') ? path.startsWith(pattern.slice(0, -1)) : path === pattern));
  return (
    isListed(splitQuery(route.rest)[0]) && restForms(route).every((path) => isListed(path) && !MAY_CLIMB.test(path))
  );
}

/**
 * Only a service's listed ports are public, spoken to as they are declared. A stranger may not single out a pod, send
 * probes, scan an `ExternalName`'s ports, or have the service's `request-headers` sent without TLS.
 */
export function isPublic(table: Table, route: Route): boolean {
  if (route.kind !== 'services' || route.action !== 'proxy') return false;
  const service = table.services.get(route.namespace, route.name);
  const patterns = service?.settings['public-paths'];
  const port = patterns && findPort(service.destinations, route.port);
  if (!port || (route.scheme && route.scheme !== port.protocol.scheme)) return false;
  return hasPublicPath(route, patterns);
}

class PublicPass implements PublicAccess, Watched {
  watchEntry: WatchEntry | undefined;

  constructor(
    readonly table: Table,
    readonly gate: Gate,
    readonly route: Route,
    readonly headers: Caller['headers'],
  ) {}

  get takesClusterTokens(): boolean {
    return this.gate.users.sources.reviewer !== undefined;
  }

  isOwnToken(token: string): boolean {
    const { authorization, 'slashgate-token': own } = this.headers;
    // Only the first `Authorization` has waited for its turn, so further lines and trailers must show nothing.
    const hasSkippedTurn = token.length < UNGUESSABLE_LENGTH && token !== bearerIn(authorization);
    return hasSkippedTurn || token === own || this.gate.users.isOwn(token);
  }

  watch(end: (refusal: GatewayError) => void): void {
    this.gate.watch.add(this, end);
  }

  unwatch(): void {
    this.gate.watch.delete(this);
  }

  recheck(): GatewayError | undefined {
    const { table, route } = this;
    // A service that is gone drains its requests, as it does for users.
    if (!table.services.get(route.namespace, route.name) || isPublic(table, route)) return undefined;
    return new GatewayError('Unauthorized', 'Unauthorized: this path is no longer public');
  }
}

/** Runs `identify` unless the path is public. A refusal then comes from that alone, whatever the service has or is. */
export function unlessPublic(table: Table, gate: Gate, identify: Step): Step {
  return (context: Writes<'access'>) => {
    if (table.usersOf['public-paths'] === 0) return identify(context);
    const { client, route, origin } = context;
    // WebDAV's COPY and MOVE write to a second path.
    if (!route || !isPublic(table, route) || client.headers.destination !== undefined) return identify(context);
    context.publicAccess = new PublicPass(table, gate, route, client.headers);
    context.publicAccess.watch((refusal) => context.answer(refusal));
    const bearer = bearerIn(client.headers.authorization);
    if (bearer === undefined || bearer.length >= UNGUESSABLE_LENGTH) return undefined;
    return andThen(gate.countAsGuess(bearer, origin.address), () => undefined);
  };
}

/** The usual messages name pods and their addresses, which are not public. */
export function forStrangers(error: GatewayError): GatewayError {
  if (error.code < 500) return error;
  return new GatewayError(error.reason, "the service did not answer; the gateway's status page shows why");
}
