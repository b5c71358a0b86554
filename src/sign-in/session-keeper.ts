import { setTimeout as sleep } from 'node:timers/promises';
import { randomId } from '../access/cookies.js';
import { digestOf } from '../access/decision-cache.js';
import { EXPIRED, SIGNED_OUT, UNKNOWN } from '../access/sessions.js';
import { idOfToken } from '../access/tokens.js';
import { clientNetwork } from '../base/address.js';
import { ignoreError } from '../base/errors.js';
import { type Denial, isDenial } from '../model/identity.js';
import type { Login, Proof, Session, SignInService } from '../model/session.js';
import type { Provider } from './oidc/provider.js';
import type { Kept, Records } from './records.js';

/** A ticket is used at once, but replicas' clocks may differ a little. */
const TICKET_MS = 60_000;
/** How long a user may take over the provider's pages. */
const LINK_MS = 60 * 60_000;
/** A cookie's record outlasts its session by this, so that the user is told that the session has expired. */
const COOKIE_GRACE_MS = 60 * 60_000;
/** For how long, and how often, a refresh that the store has missed is offered to it again. */
const [RESAVE_FOR_MS, RESAVE_EVERY_MS] = [10 * 60_000, 100];
const MAX_REPLACED_TOKENS = 10;
/** A session is read again after this long, in case its record was deleted by hand. */
const REREAD_MS = 60_000;

interface SessionRecord extends Kept {
  proof: Proof;
  /** Why the provider has refused to renew the session. */
  refusal?: Denial;
  /** Refresh tokens of earlier sign-ins in this browser. Revoking one at once could end a grant that the new one shares. */
  replaced?: string[];
}

/** The record that leads from a cookie, a browser or a ticket to a session. The session's id is stored nowhere else. */
interface Pointer extends Kept {
  sessionId: string;
  since: number;
}

function ownerOf({ tokenId, token = '', login }: Proof): string {
  return login ? `subject ${login.subject}` : `token ${tokenId ?? idOfToken(token)}`;
}

function refreshTokensIn({ replaced = [], proof }: SessionRecord): string[] {
  return proof.login?.refreshToken ? [...replaced, proof.login.refreshToken] : replaced;
}

export interface KeeperOptions {
  records: Records;
  /** Without a provider, the calls that need one must not be made. */
  provider: Provider | undefined;
  lifetimeMs: number;
  /** Resolves once every worker has dropped the session from its cache. */
  forget(key: string): Promise<void>;
}

/** The `SignInService`. It runs in a gateway's first process, and the workers call it. */
export function sessionKeeper({ records, provider: given, lifetimeMs, forget }: KeeperOptions): SignInService {
  const provider = given as Provider;
  const renewing = new Map<string, Promise<SessionRecord | undefined>>();
  const resaving = new Map<string, Promise<void>>();
  const pointerAt = (id: string | undefined): Promise<Pointer | undefined> | undefined =>
    id === undefined ? undefined : records.load<Pointer>('cookie', id);
  const point = (id: string, pointer: Pointer): Promise<void> =>
    records.save('cookie', id, { ...pointer, expiresAt: Date.now() + lifetimeMs + COOKIE_GRACE_MS });
  const isDue = (record: SessionRecord | undefined): record is SessionRecord & { proof: { login: Login } } =>
    !record?.refusal && Date.now() >= (record?.proof.login?.dueAt ?? Infinity);

  async function end(pointer: Pointer | undefined): Promise<Proof | undefined> {
    const record = pointer && (await records.remove<SessionRecord>('session', pointer.sessionId));
    if (!record) return undefined;
    // The store announces it too, but does not wait until every worker refuses the session.
    await forget(digestOf(pointer.sessionId));
    await Promise.all(refreshTokensIn(record).map((token) => provider.revoke(token)));
    return record.proof;
  }

  /** The provider has spent the old refresh token, so losing this record to an outage would end the session. */
  async function saveRenewed(sessionId: string, record: SessionRecord): Promise<boolean> {
    const save = (): Promise<boolean> => records.replace('session', sessionId, record);
    const keepTrying = async (): Promise<void> => {
      const deadline = Date.now() + RESAVE_FOR_MS;
      do await sleep(RESAVE_EVERY_MS, undefined, { ref: false });
      while ((await save().catch(ignoreError)) === undefined && Date.now() < deadline);
      resaving.delete(sessionId);
    };
    return save().catch((error) => {
      resaving.set(sessionId, keepTrying());
      throw error;
    });
  }

  /** All of a session's requests share one try, so that they do not queue behind a provider that hangs. */
  function renewOnce(sessionId: string): Promise<SessionRecord | undefined> {
    const attempt =
      renewing.get(sessionId) ??
      records.exclusively(sessionId, () => renew(sessionId)).finally(() => renewing.delete(sessionId));
    renewing.set(sessionId, attempt);
    return attempt;
  }

  /** Call it with the session's lock, since a refresh token may work only once. */
  async function renew(sessionId: string): Promise<SessionRecord | undefined> {
    await resaving.get(sessionId);
    const record = await records.load<SessionRecord>('session', sessionId);
    if (!isDue(record)) return record;
    const { login } = record.proof;
    let rotated: string | undefined;
    const onRotated = (refreshToken: string): void => {
      rotated = refreshToken;
    };
    const answer = await (login.refreshToken ? provider.refresh(login, onRotated) : Promise.resolve(EXPIRED)).catch(
      async (error) => {
        // The provider failed half-way, and the next try needs the new token.
        const proof = { login: { ...login, refreshToken: rotated } };
        if (rotated) await saveRenewed(sessionId, { ...record, proof });
        throw error;
      },
    );
    const renewed = isDenial(answer) ? { ...record, refusal: answer } : { ...record, proof: { login: answer } };
    if (await saveRenewed(sessionId, renewed)) return renewed;
    // The user has signed out meanwhile.
    if (rotated) await provider.revoke(rotated);
    return undefined;
  }

  /** Resolves to false if that session cannot go on for this user. */
  async function rejoin({ sessionId, since, owner }: Pointer, proof: Proof): Promise<boolean> {
    const expiresAt = since + lifetimeMs;
    if (owner !== ownerOf(proof) || Date.now() >= expiresAt) return false;
    return records.exclusively(sessionId, async () => {
      const old = await records.load<SessionRecord>('session', sessionId);
      if (!old || old.refusal) return false;
      const replaced = refreshTokensIn(old).slice(-MAX_REPLACED_TOKENS);
      return records.replace('session', sessionId, { owner, expiresAt, proof, replaced });
    });
  }

  async function start({ proof, cookie, browser }: Parameters<SignInService['start']>[0]): Promise<void> {
    const earlier = await pointerAt(browser);
    if (earlier && (await rejoin(earlier, proof))) return point(cookie, earlier);
    await end(earlier);
    const [sessionId, since, owner] = [randomId(), Date.now(), ownerOf(proof)];
    const pointer = { sessionId, since, owner, expiresAt: since + lifetimeMs };
    await records.save<SessionRecord>('session', sessionId, { owner, expiresAt: pointer.expiresAt, proof });
    if (browser) await point(browser, pointer);
    await point(cookie, pointer);
  }

  async function open(cookie: string): Promise<Session | Denial> {
    const pointer = await pointerAt(cookie);
    if (!pointer) return UNKNOWN;
    const { sessionId, since } = pointer;
    const wasLogin = pointer.owner.startsWith('subject ');
    if (Date.now() >= since + lifetimeMs) return { ...EXPIRED, wasLogin };
    let record = await records.load<SessionRecord>('session', sessionId);
    if (isDue(record)) record = await renewOnce(sessionId);
    if (!record || record.refusal) return { ...(record?.refusal ?? SIGNED_OUT), wasLogin };
    const { login, ...proof } = record.proof;
    const until = Math.min(since + lifetimeMs, Date.now() + REREAD_MS, login?.dueAt ?? Infinity);
    return { key: digestOf(sessionId), until, ...proof, login: login && { ...login, refreshToken: undefined } };
  }

  return {
    verify: (idToken) => provider.verify(idToken),
    begin: (wanted) => provider.begin(wanted),
    finish: (answer) => provider.finish(answer),
    providerSignOutUrl: async () => provider.signOutUrl,
    start: (signIn) => records.exclusively(signIn.browser ?? signIn.cookie, () => start(signIn)),
    open,
    end: async (cookie) => end(await pointerAt(cookie)),
    async giveTicket({ cookie, ticket }) {
      const pointer = await pointerAt(cookie);
      if (pointer) await records.save('ticket', ticket, { ...pointer, expiresAt: Date.now() + TICKET_MS });
    },
    async redeemTicket({ ticket, cookie }) {
      const pointer = await records.remove<Pointer>('ticket', ticket);
      if (pointer) await point(cookie, pointer);
      return pointer !== undefined;
    },
    keepLink: ({ link, url, address }) =>
      records.save('link', link, { url, owner: clientNetwork(address), expiresAt: Date.now() + LINK_MS }),
    findLink: async (link) => (await records.load<Kept & { url: string }>('link', link))?.url,
  };
}
