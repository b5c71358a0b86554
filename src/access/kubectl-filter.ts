import { hostnameOf } from '../base/address.js';
import { quoted } from '../base/text.js';
import { formatBytes } from '../base/units.js';
import { GatewayError } from '../model/errors.js';

/** A pattern with two wildcards, like the default, takes time that grows with the square of a path's length. */
const MAX_PATH_BYTES = 8 * 1024;

/** The filter flags of `kubectl proxy`. */
export interface FilterRules {
  acceptHosts: readonly RegExp[];
  acceptPaths: readonly RegExp[];
  rejectPaths: readonly RegExp[];
  rejectMethods: readonly RegExp[];
}

/** One way to write what a request asks for, in each form that it takes on its way. */
export type Spelling = readonly string[];

function matches(patterns: readonly RegExp[], text: string): boolean {
  return patterns.some((pattern) => pattern.test(text));
}

function forbidden(message: string): GatewayError {
  return new GatewayError('Forbidden', `Forbidden: ${message}`);
}

/** Whether the rules may refuse a path or a method that `usual` lets through. `^$` is how one says "nothing". */
export function isNarrowerThan(rules: FilterRules, usual: FilterRules): boolean {
  const isAmong = (patterns: readonly RegExp[], { source }: RegExp): boolean =>
    source === '^$' || patterns.some((pattern) => pattern.source === source);
  return (
    !rules.acceptPaths.some(({ source }) => /^\^?\.\*\$?$/.test(source)) ||
    !rules.rejectPaths.every((pattern) => isAmong(usual.rejectPaths, pattern)) ||
    !rules.rejectMethods.every((pattern) => isAmong(usual.rejectMethods, pattern))
  );
}

export function checkHost({ acceptHosts }: FilterRules, host: string): GatewayError | undefined {
  const name = hostnameOf(host);
  if (matches(acceptHosts, name) || (name.includes(':') && matches(acceptHosts, `[${name}]`))) return undefined;
  const hint = name.endsWith('.localhost') ? '; a service is at NAME.NAMESPACE.localhost' : '';
  return forbidden(`the host ${quoted(name)} is not in --accept-hosts, which guards against DNS rebinding${hint}`);
}

export function checkMethod({ rejectMethods }: FilterRules, method: string): GatewayError | undefined {
  return matches(rejectMethods, method) ? forbidden(`the method ${method} is in --reject-methods`) : undefined;
}

/** Every form of one spelling must be accepted. No form of any may be rejected, and nor may the `alias` that was typed. */
export function checkPaths(
  rules: FilterRules,
  spellings: readonly Spelling[],
  alias: Spelling = [],
): GatewayError | undefined {
  const forms = [...spellings.flat(), ...alias];
  if (forms.some(({ length }) => length > MAX_PATH_BYTES))
    return forbidden(`a path of more than ${formatBytes(MAX_PATH_BYTES)} cannot be filtered`);
  const rejected = forms.find((path) => matches(rules.rejectPaths, path));
  if (rejected !== undefined) return forbidden(`the path ${quoted(rejected)} is in --reject-paths`);
  const isAccepted = (path: string): boolean => matches(rules.acceptPaths, path);
  if (spellings.some((spelling) => spelling.every(isAccepted))) return undefined;
  return forbidden(`the path ${quoted(forms.find((path) => !isAccepted(path)) ?? '')} is not in --accept-paths`);
}
