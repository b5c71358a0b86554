import type { Gate } from '../access/gate.js';
import { isOpenRoute } from '../access/hosts.js';
import { andThen } from '../base/promises.js';
import { SIGN_IN_PATH } from '../model/caller.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { Table } from '../table/table.js';
import type { Answer, RequestContext, Writes } from './context.js';
import type { Step } from './pipeline.js';
import { unlessPublic } from './public-access.js';
import { keepFromBackButton } from './session-replies.js';

const SIGN_OUT = `${SIGN_IN_PATH}sign-out`;

export interface SignInPages {
  serve(context: RequestContext): Promise<OwnReply>;
  /** Answers a request that has no user. */
  challenge(context: RequestContext, refusal: GatewayError): Promise<Answer>;
}

/** The host, then who is calling, then whether they may. No refusal depends on whether the service exists. */
export function accessSteps(gate: Gate, pages: SignInPages, table: Table): Step[] {
  const host: Step = ({ client, route }) => gate.options.hosts(client, route);

  const identify: Step = (context: Writes<'access'>) => {
    const { client, route, origin, url } = context;
    if (isOpenRoute(context, route)) return undefined;
    // An app's link to that page has been put under its prefix, like all its links.
    if (route?.prefix && route.rest === SIGN_OUT) return { status: 307, headers: ['Location', origin.base + SIGN_OUT] };
    if (!route && url.startsWith(SIGN_IN_PATH)) {
      context.servedOwnPage = true;
      return pages.serve(context);
    }
    return andThen(gate.identify(client, origin), (found) => {
      if (found instanceof GatewayError) {
        context.servedOwnPage = true;
        return pages.challenge(context, found);
      }
      context.admission = found;
      if (found.byCookie) keepFromBackButton(context);
      return route && gate.authorize(found, route, client.method);
    });
  };

  const watch: Step = (context) => {
    context.admission?.watch((refusal) => context.answer(refusal));
    return undefined;
  };

  return gate.locked ? [host, unlessPublic(table, gate, identify), watch] : [host];
}
