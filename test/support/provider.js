// A real OpenID provider, over TLS. Any name signs in with no password.
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { decodeJwt, SignJWT } from 'jose';
import { authority } from './certificates.js';
import { tempFile } from './rig.js';
import { listen } from './wire.js';

export const CLIENT_ID = 'slashgate';
export const CLIENT_SECRET = 'the client+secret/=-._';
const LOGIN_PAGE = '<!doctype html><form method="post"><input name="login" aria-label="Name"><button>Log in</button>';

export function signingKey() {
  const { privateKey, publicKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const about = { kid: randomBytes(4).toString('hex'), alg: 'ES256' };
  const [secret, published] = [privateKey, publicKey].map((key) => ({ ...key.export({ format: 'jwk' }), ...about }));
  return { privateKey, secret, published, ...about };
}

/** Each provider gets a store of its own, in which its client can be changed while it runs. */
function adapterOver(store) {
  return (model) => ({
    upsert: async (id, payload) => store.set(`${model} ${id}`, payload),
    find: async (id) => store.get(`${model} ${id}`),
    findByUid: async (uid) => [...store.values()].find((stored) => stored.kind === model && stored.uid === uid),
    consume: async (id) => Object.assign(store.get(`${model} ${id}`), { consumed: Math.floor(Date.now() / 1000) }),
    destroy: async (id) => store.delete(`${model} ${id}`),
    async revokeByGrantId(grantId) {
      for (const [key, stored] of store) if (stored.grantId === grantId) store.delete(key);
    },
  });
}

export class TestProvider {
  /** By user. One that is `disabled` is refused at the next refresh. */
  groups = { alice: ['devs'] };
  disabled = new Set();
  /** True, or the one path that does not answer. */
  away = false;
  omitsIdToken = false;
  /** If set, it answers UserInfo. */
  userInfo = undefined;
  /** If set, it sees each request first, and returns true if it has answered. */
  intercept = undefined;
  /** The `Authorization` of the last call of the token endpoint. */
  authorization = undefined;
  logins = 0;
  /** The `grant_type` of each call of the token endpoint, and every token that it has given. */
  grants = [];
  issued = [];
  revoked = [];
  /** If set, it is given each new ID token's claims, and returns the token to send in its place. */
  tamper = undefined;
  /** If set, the token endpoint's answer waits for it, and a request that finds the provider away calls the other. */
  beforeAnswer = undefined;
  onAway = undefined;
  keys = [signingKey()];
  #store = new Map();

  static async start(
    t,
    { refreshTokens = true, idTokenSeconds = 3600, isPublic = false, hostname = '127.0.0.1' } = {},
  ) {
    const self = new TestProvider();
    const ca = await authority();
    const server = createServer(await ca.issue([hostname, 'localhost']));
    self.ca = ca.cert;
    self.issuer = `https://${hostname}:${await listen(t, server)}`;
    self.client = {
      client_id: CLIENT_ID,
      ...(isPublic ? { token_endpoint_auth_method: 'none' } : { client_secret: CLIENT_SECRET }),
      id_token_signed_response_alg: 'ES256',
      grant_types: ['authorization_code', 'refresh_token'],
      redirect_uris: [],
    };
    self.#store.set(`Client ${CLIENT_ID}`, self.client);
    const provider = await self.#create(refreshTokens, idTokenSeconds);
    const usual = provider.callback();
    server.on('request', (request, reply) => {
      if (self.intercept?.(request, reply)) return;
      if (self.away === true || self.away === request.url) {
        Promise.resolve(self.onAway?.()).then(() => request.socket.destroy());
      } else if (request.url === '/me' && self.userInfo) self.userInfo(reply);
      else if (request.url === '/jwks') reply.end(JSON.stringify({ keys: self.keys.map((key) => key.published) }));
      else if (request.url.startsWith('/interaction/'))
        self.#interact(provider, request, reply).catch(() => reply.destroy());
      else usual(request, reply);
    });
    self.options = {
      oidcIssuerUrl: self.issuer,
      oidcClientId: CLIENT_ID,
      ...(!isPublic && { oidcClientSecretFile: tempFile(t, 'secret', `${CLIENT_SECRET}\r\n`) }),
      oidcCaFile: tempFile(t, 'ca.crt', ca.cert),
      authorizationMode: 'AlwaysAllow',
      oidcUsernameClaim: 'email',
      oidcGroupsClaim: 'groups',
    };
    return self;
  }

  /** The one redirect URL, for a gateway whose home is `root`. */
  register(root) {
    this.client.redirect_uris = [`${root}/.slashgate/callback`];
  }

  idToken(name, claims = {}, key = this.keys[0]) {
    const exp = Math.floor(Date.now() / 1000) + 3600;
    return new SignJWT({ iss: this.issuer, aud: CLIENT_ID, exp, ...this.#claimsOf(name), ...claims })
      .setProtectedHeader({ alg: key.alg, kid: key.kid })
      .sign(key.privateKey);
  }

  #claimsOf(name) {
    return { sub: name, email: `${name}@example.test`, email_verified: true, groups: this.groups[name] ?? [] };
  }

  /** It rotates refresh tokens, and ends the whole grant when one is used twice. */
  async #create(refreshTokens, idTokenSeconds) {
    // It is slow to load, and tests of tokens import this file too.
    const { default: Provider } = await import('oidc-provider');
    const hour = 3600;
    const provider = new Provider(this.issuer, {
      adapter: adapterOver(this.#store),
      jwks: { keys: [this.keys[0].secret] },
      cookies: { keys: ['for tests'] },
      claims: { openid: ['sub'], email: ['email', 'email_verified'], groups: ['groups'] },
      features: { devInteractions: { enabled: false }, revocation: { enabled: true, allowedPolicy: () => true } },
      pkce: { required: () => true },
      ttl: {
        IdToken: idTokenSeconds,
        AccessToken: hour,
        RefreshToken: hour,
        Grant: hour,
        Interaction: hour,
        Session: hour,
      },
      issueRefreshToken: () => refreshTokens,
      rotateRefreshToken: true,
      findAccount: (_, name) =>
        this.disabled.has(name) ? undefined : { accountId: name, claims: () => this.#claimsOf(name) },
    });
    provider.use(async (ctx, next) => {
      await next();
      if (ctx.path === '/token/revocation') this.revoked.push(ctx.oidc.params.token);
      if (ctx.path !== '/token') return;
      await this.beforeAnswer?.();
      this.authorization = ctx.get('authorization');
      this.grants.push(ctx.oidc.params?.grant_type);
      const { id_token: idToken, access_token: access, refresh_token: refresh } = ctx.body;
      this.issued.push(...[idToken, access, refresh].filter(Boolean));
      if (this.omitsIdToken) delete ctx.body.id_token;
      if (idToken && this.tamper) ctx.body.id_token = await this.tamper(decodeJwt(idToken));
    });
    return provider;
  }

  async #interact(provider, request, reply) {
    const { prompt, params, session } = await provider.interactionDetails(request, reply);
    if (prompt.name === 'consent') {
      const grant = new provider.Grant({ accountId: session.accountId, clientId: CLIENT_ID });
      grant.addOIDCScope(params.scope);
      return provider.interactionFinished(request, reply, { consent: { grantId: await grant.save() } });
    }
    if (request.method === 'GET') return reply.writeHead(200, { 'content-type': 'text/html' }).end(LOGIN_PAGE);
    const accountId = new URLSearchParams(await text(request)).get('login');
    this.logins++;
    return provider.interactionFinished(
      request,
      reply,
      accountId ? { login: { accountId } } : { error: 'access_denied' },
    );
  }
}
