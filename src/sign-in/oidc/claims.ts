import { quoted } from '../../base/text.js';
import { AUTHENTICATED, type Denial, isDenial, type User } from '../../model/identity.js';

/** The `--oidc-*` flags that say how claims become a user. Those that kube-apiserver has mean the same. */
export interface ClaimRules {
  issuer: string;
  usernameClaim: string;
  usernamePrefix: string | undefined;
  groupsClaim: string | undefined;
  groupsPrefix: string | undefined;
  /** Each is `NAME=VALUE`. */
  requiredClaims: readonly string[];
  /** In lower case. Empty for any. */
  emailDomains: readonly string[];
}

export type Claims = Record<string, unknown>;

const UNVERIFIED: Denial = { denied: 'the provider has not verified the email address' };

export function splitPair(pair: string): [name: string, value: string] {
  return [pair.slice(0, pair.indexOf('=')), pair.slice(pair.indexOf('=') + 1)];
}

export function claimsNeeded({ usernameClaim, groupsClaim, requiredClaims, emailDomains }: ClaimRules): string[] {
  const email = emailDomains.length > 0 ? ['email', 'email_verified'] : [];
  return [usernameClaim, groupsClaim ?? [], email, requiredClaims.map((pair) => splitPair(pair)[0])].flat();
}

/** A claim whose own name has dots wins over a nested one, at every depth. */
function claimAt(claims: unknown, path: string): unknown {
  if (typeof claims !== 'object' || claims === null) return undefined;
  if (Object.hasOwn(claims, path)) return (claims as Claims)[path];
  return Object.entries(claims)
    .map(([name, inner]) => (path.startsWith(`${name}.`) ? claimAt(inner, path.slice(name.length + 1)) : undefined))
    .find((value) => value !== undefined);
}

/**
 * Puts each claim that the rules need under the name that they give it, and makes `email_verified` a boolean. Cognito
 * sends that as text, and Entra has only `xms_edov`, which says that the owner of the address's domain vouches for it.
 * Entra sometimes writes that as "1".
 */
export function plainClaims<T extends Claims>(claims: T, rules: ClaimRules): T {
  const fromEntra = claims.xms_edov === '1' || claims.xms_edov;
  const said = claims.email_verified === undefined ? fromEntra : claims.email_verified;
  const found = claimsNeeded(rules).map((name) => [name, claimAt(claims, name)]);
  found.push(['email_verified', said === undefined ? said : said === true || said === 'true']);
  return { ...claims, ...Object.fromEntries(found.filter(([, value]) => value !== undefined)) };
}

/** The ID token outranks UserInfo, which can vouch only for the address that it gives itself. */
export function mergeClaims(idToken: Claims, userInfo: Claims): Claims {
  const claims = { ...userInfo, ...idToken };
  const isAboutAnother = !('email_verified' in idToken) && claims.email !== userInfo.email;
  return isAboutAnother && claims.email_verified === true ? { ...claims, email_verified: undefined } : claims;
}

/** Any name but an email address gets the issuer before it, so that it cannot pass for a user of another source. */
function usernamePrefixOf({ usernamePrefix, usernameClaim, issuer }: ClaimRules): string {
  if (usernamePrefix === '-') return '';
  return usernamePrefix || (usernameClaim === 'email' ? '' : `${issuer}#`);
}

export function groupsIn(claims: Claims, { groupsClaim, groupsPrefix = '' }: ClaimRules): string[] | Denial {
  const groups = groupsClaim ? [claims[groupsClaim] ?? []].flat() : [];
  if (groups.some((group) => typeof group !== 'string'))
    return { denied: `the token's claim ${quoted(`${groupsClaim}`)} is not a list of names (--oidc-groups-claim)` };
  return [...groups.map((group) => groupsPrefix + group), AUTHENTICATED];
}

/** So that `email_verified=true` can be required, whichever way the provider writes it. */
const textOf = (value: unknown): unknown => (typeof value === 'boolean' ? String(value) : value);

export function unmetClaim(claims: Claims, requiredClaims: readonly string[]): Denial | undefined {
  const unmet = requiredClaims.map(splitPair).find(([claim, value]) => textOf(claims[claim]) !== value);
  return unmet && { denied: `the token's claim ${quoted(unmet[0])} is not what --oidc-required-claim asks for` };
}

/** Many providers let a user type in any address, so one counts only if the provider says that it has verified it. */
export function unmetEmailDomain(
  { email, email_verified: verified }: Claims,
  domains: readonly string[],
): Denial | undefined {
  if (domains.length === 0) return undefined;
  if (typeof email !== 'string') return { denied: 'the token has no claim "email", which --oidc-email-domains needs' };
  if (!domains.some((domain) => email.toLowerCase().endsWith(`@${domain}`)))
    return { denied: `the address ${quoted(email)} is in none of --oidc-email-domains` };
  return verified === true ? undefined : UNVERIFIED;
}

export function userIn(claims: Claims, rules: ClaimRules): User | Denial {
  const { usernameClaim } = rules;
  const name = claims[usernameClaim];
  if (typeof name !== 'string' || name === '')
    return { denied: `the token has no claim ${quoted(usernameClaim)} to name the user (--oidc-username-claim)` };
  if (usernameClaim === 'email' && claims.email_verified !== undefined && claims.email_verified !== true)
    return UNVERIFIED;
  const groups =
    unmetClaim(claims, rules.requiredClaims) ?? unmetEmailDomain(claims, rules.emailDomains) ?? groupsIn(claims, rules);
  return isDenial(groups) ? groups : { name: usernamePrefixOf(rules) + name, uid: '', groups };
}
