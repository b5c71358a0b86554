// The primary's `SignInService`, as a worker calls it.
import { messageOf } from '../../base/errors.js';
import { GatewayError } from '../../model/errors.js';
import type { SignInService } from '../../model/session.js';
import type { FromWorker, SignInAnswer } from './worker-protocol.js';

type SignInCall = Extract<FromWorker, { kind: 'signIn' }>;

/** In the primary. */
export async function answerSignIn(service: SignInService, { id, call, argument }: SignInCall): Promise<SignInAnswer> {
  try {
    return { kind: 'signIn', id, result: await service[call](argument as never) };
  } catch (error) {
    const reason = error instanceof GatewayError ? error.reason : 'InternalError';
    return { kind: 'signIn', id, error: { reason, message: messageOf(error) } };
  }
}

/** In a worker, which ends with the primary, so that no call needs a timeout of its own. */
export function remoteSignIn(send: (call: SignInCall) => void): {
  service: SignInService;
  onAnswer(answer: SignInAnswer): void;
} {
  const waiting = new Map<number, (answer: SignInAnswer) => void>();
  let lastId = 0;
  const remote =
    (call: keyof SignInService) =>
    async (argument?: unknown): Promise<never> => {
      const id = ++lastId;
      const answer = new Promise<SignInAnswer>((resolve) => waiting.set(id, resolve));
      send({ kind: 'signIn', id, call, argument });
      const { result, error } = await answer;
      waiting.delete(id);
      if (error) throw new GatewayError(error.reason, error.message);
      return result as never;
    };
  return {
    service: {
      verify: remote('verify'),
      begin: remote('begin'),
      finish: remote('finish'),
      providerSignOutUrl: remote('providerSignOutUrl'),
      start: remote('start'),
      open: remote('open'),
      end: remote('end'),
      giveTicket: remote('giveTicket'),
      redeemTicket: remote('redeemTicket'),
      keepLink: remote('keepLink'),
      findLink: remote('findLink'),
    },
    onAnswer: (answer) => waiting.get(answer.id)?.(answer),
  };
}
