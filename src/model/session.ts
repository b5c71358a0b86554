import type { Denial, User } from './identity.js';

// Times here are by the wall clock, in milliseconds, since they travel between machines.

/** What an OpenID provider last said of a user. */
export interface Login {
  user: User;
  subject: string;
  /** The claims that counted and came from UserInfo. If that no longer has one, it is gone. */
  fromUserInfo?: string[] | undefined;
  refreshToken?: string | undefined;
  /** When the provider must be asked again. Without a refresh token, that is the end. */
  dueAt: number;
}

/** A browser's sign-in, as its cookie holds it. It has one of `tokenId`, `token` and `login`. */
export interface Session {
  /** The same on every host that it was handed on to. */
  id: string;
  since: number;
  /** It came by a ticket, and was not begun on this host. */
  handed?: boolean | undefined;
  /** Names a token of the token file, and does not reveal it. */
  tokenId?: string | undefined;
  token?: string | undefined;
  login?: Login | undefined;
}

/** The sessions of one owner that have been ended early, each with the time at which it would have expired. */
export type EndedSessions = [id: string, until: number][];
/** In place of an id, once there are too many to list: every session that would expire no later. */
export const ALL_EARLIER = '*';

/** What must be kept between sending a browser to the provider and its return. */
export interface Attempt {
  redirectUrl: string;
  state: string;
  nonce: string;
  verifier: string;
}

/**
 * What is done once for a gateway, and not in each worker: talking to the provider, and ending sessions. Arguments and
 * results are plain data. A call rejects with a `GatewayError`, which is a 503 if the provider is away.
 */
export interface SignInService {
  verify(idToken: string): Promise<{ user: User; expiresAt: number } | Denial>;
  /** With `askAgain`, the provider is told not to rely on its own session. */
  begin(wanted: { redirectUrl: string; askAgain: boolean }): Promise<{ url: string; attempt: Attempt }>;
  /** `query` is what the browser came back with. */
  finish(answer: { attempt: Attempt; query: string }): Promise<Login>;
  renew(session: Session & { login: Login }): Promise<Login | Denial>;
  /** Resolves once every worker refuses the session. */
  end(session: Session): Promise<void>;
  /** Where a user ends the provider's own session, if it has said. */
  providerSignOutUrl(): Promise<string | undefined>;
}
