import { messageOf } from '../base/errors.js';
import { bearer, type Credential, type CredentialSource } from './credential.js';
import type { ProviderConfig } from './kubeconfig-schema.js';
import { outputOf } from './program-output.js';

/** Follows a path such as `{.credential.access_token}`. */
function textAt(output: unknown, path: string): string | undefined {
  let value = output;
  for (const key of path.match(/[^{}.]+/g) ?? []) value = (value as Record<string, unknown> | null | undefined)?.[key];
  return typeof value === 'string' ? value : undefined;
}

function credentialOf(token: string, expiry: string | undefined, expiresOn?: string): Credential {
  const expiresAtMs = Date.parse(expiry ?? '') || Number(expiresOn) * 1000 || Number.POSITIVE_INFINITY;
  return { authorization: bearer(token), expiresAtMs };
}

/** The `gcp` and `azure` auth-providers, which kubectl has dropped and the JavaScript client still takes. */
export function cloudProvider(name: string, config: ProviderConfig): CredentialSource {
  const { 'access-token': stored, 'cmd-path': command, 'cmd-args': args = '' } = config;
  const renew = async (signal: AbortSignal): Promise<Credential> => {
    try {
      if (!command) throw new Error('it has no valid access-token, and no cmd-path; use a credential plugin');
      const output = await outputOf(command, args.match(/\S+/g) ?? [], { signal });
      const token = textAt(output, config['token-key'] ?? '{.access_token}');
      if (!token) throw new Error('its command printed nothing at token-key');
      return credentialOf(token, textAt(output, config['expiry-key'] ?? '{.token_expiry}'));
    } catch (error) {
      throw new Error(`the ${name} auth-provider failed: ${messageOf(error)}`);
    }
  };
  return { initial: stored ? credentialOf(stored, config.expiry, config['expires-on']) : undefined, renew };
}
