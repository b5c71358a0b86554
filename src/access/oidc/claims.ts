import { quoted } from '../../base/text.js';
import { AUTHENTICATED, type Denial, isDenial, type User } from '../../model/identity.js';

/** The `--oidc-*` flags that say how claims become a user. They mean what kube-apiserver's do. */
export interface ClaimRules {
  issuer: string;
  usernameClaim: string;
  usernamePrefix: string | undefined;
  groupsClaim: string | undefined;
  groupsPrefix: string | undefined;
  /** Each is `NAME=VALUE`. */
  requiredClaims: readonly string[];
}

export type Claims = Record<string, unknown>;

export function splitPair(pair: string): [name: string, value: string] {
  return [pair.slice(0, pair.indexOf('=')), pair.slice(pair.indexOf('=') + 1)];
}

export function claimsNeeded({ usernameClaim, groupsClaim, requiredClaims }: ClaimRules): string[] {
  return [usernameClaim, groupsClaim ?? [], requiredClaims.map((pair) => splitPair(pair)[0])].flat();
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

export function unmetClaim(claims: Claims, requiredClaims: readonly string[]): Denial | undefined {
  const unmet = requiredClaims.map(splitPair).find(([claim, value]) => claims[claim] !== value);
  return unmet && { denied: `the token's claim ${quoted(unmet[0])} is not what --oidc-required-claim asks for` };
}

export function userIn(claims: Claims, rules: ClaimRules): User | Denial {
  const { usernameClaim } = rules;
  const name = claims[usernameClaim];
  if (typeof name !== 'string' || name === '')
    return { denied: `the token has no claim ${quoted(usernameClaim)} to name the user (--oidc-username-claim)` };
  if (usernameClaim === 'email' && claims.email_verified !== undefined && claims.email_verified !== true)
    return { denied: 'the provider has not verified the email address' };
  const groups = unmetClaim(claims, rules.requiredClaims) ?? groupsIn(claims, rules);
  return isDenial(groups) ? groups : { name: usernamePrefixOf(rules) + name, uid: '', groups };
}
