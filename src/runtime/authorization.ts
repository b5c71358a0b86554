// What follows from --authorization-mode, or from leaving it to the manifests.
import { type Config, hasSignIn } from '../config/options.js';
import type { Publish } from '../model/change.js';
import { ConfigError } from '../model/errors.js';
import { notice, type Report, THE_GATEWAY, warning } from '../model/event.js';

/** @throws {ConfigError} if every account of the provider would be let in, and nobody has said that this is meant. */
export function requireLimitOnAccounts(config: Config, hasRules: boolean): void {
  const { oidcIssuerUrl, authorizationMode, oidcRequiredClaim, oidcEmailDomains } = config;
  if (!oidcIssuerUrl || authorizationMode || hasRules || oidcRequiredClaim.length + oidcEmailDomains.length > 0) return;
  throw new ConfigError(
    `--oidc-issuer-url would let every account at ${oidcIssuerUrl} reach every service. Say who may, with --oidc-email-domains, --oidc-required-claim, or roles among the manifests; or give --authorization-mode AlwaysAllow`,
  );
}

/** Passes changes on, and says what comes of the manifests' rules when they first have some. */
export function announcingRules(config: Config, report: Report, publish: Publish): Publish {
  const { authorizationMode: mode } = config;
  if (!hasSignIn(config) || mode === 'RBAC' || mode === 'AlwaysAllow') return publish;
  const on = 'The manifests have roles or bindings for users, so RBAC decides what each user may reach';
  const unused =
    "The cluster decides what each user may reach, not the manifests' roles; for those, give --authorization-mode RBAC";
  let said = false;
  return (changes) => {
    publish(changes);
    if (said || !changes.some(({ kind }) => kind === 'grants')) return;
    said = true;
    report(mode ? warning(THE_GATEWAY, 'RolesUnused', unused) : notice(THE_GATEWAY, 'RbacOn', on));
  };
}
