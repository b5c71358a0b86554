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

/** What a user signed in with: one of these three. */
export interface Proof {
  /** Names a token of the token file, and does not reveal it. */
  tokenId?: string | undefined;
  token?: string | undefined;
  login?: Login | undefined;
}

/** A browser's sign-in, which the cookies of several hosts lead to. */
export interface Session extends Proof {
  /** Its name in the store, which opens nothing. */
  key: string;
  /** How long it may be relied on without asking again. */
  until: number;
}

/** What a browser's visit to the provider and its return must have in common. */
export interface Attempt {
  redirectUrl: string;
  state: string;
  nonce: string;
  verifier: string;
}

/**
 * What is done once for a gateway, and not in each worker: talking to the provider and the session store. Arguments
 * and results are plain data. A call rejects with a `GatewayError`, which is a 503 if either of the two is away.
 *
 * A `cookie`, `browser`, `ticket` or `link` is a random id, joined with the names of all that it is bound to.
 */
export interface SignInService {
  verify(idToken: string): Promise<{ user: User; expiresAt: number } | Denial>;
  /** Resolves to the provider's page. With `askAgain`, the provider is told not to rely on its own session. */
  begin(wanted: { attempt: Attempt; askAgain: boolean }): Promise<string>;
  /** `query` is what the browser came back with. */
  finish(answer: { attempt: Attempt; query: string }): Promise<Login>;
  /** Where a user ends the provider's own session, if it has said. */
  providerSignOutUrl(): Promise<string | undefined>;

  /** A browser has one session, however many of its tabs sign in. That of another user ends. */
  start(signIn: { proof: Proof; cookie: string; browser: string | undefined }): Promise<void>;
  /** Has the provider renew the session, if that is due. */
  open(cookie: string): Promise<Session | Denial>;
  /** Resolves to what the session was begun with, once every worker refuses it. */
  end(cookie: string): Promise<Proof | undefined>;
  giveTicket(handover: { cookie: string; ticket: string }): Promise<void>;
  /** Makes `cookie` lead to the ticket's session. It works once, and resolves to false if it does not. */
  redeemTicket(handover: { ticket: string; cookie: string }): Promise<boolean>;
  /** Keeps the URL that a browser at `address` wants, while it is at the provider. An empty one says that it has come back. */
  keepLink(kept: { link: string; url: string; address: string }): Promise<void>;
  findLink(link: string): Promise<string | undefined>;
}
