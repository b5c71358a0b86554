/** Without `allow-same-origin`, a page has an origin of its own, and no cookies, storage or service worker. */
export const SANDBOX_POLICY =
  'sandbox allow-scripts allow-forms allow-modals allow-downloads allow-popups allow-popups-to-escape-sandbox';

/** CGI and its heirs read `X_Remote_User` and `X.Remote.User` as `X-Remote-User`. */
export function plainName(headerName: string): string {
  return headerName.toLowerCase().replace(/[^a-z\d]/g, '-');
}

/** Matches whole names, in any case and with any punctuation for a dash. A `*` stands for any rest. */
function anySpellingOf(names: readonly string[]): RegExp {
  const patterns = names.map((name) => name.replaceAll('-', '[^a-z\\d]').replace('*', '.*'));
  return new RegExp(`^(?:${patterns.join('|')})$`, 'i');
}

const IDENTITY = anySpellingOf(['x-remote-(?:user|groups?|uid|extra-*)']);
const FORWARDING = anySpellingOf(['x-forwarded-(?:for|host|proto|prefix|uri)']);

/** Signed tokens such as `Cf-Access-Jwt-Assertion` are not here: a client cannot make one up. */
const FROM_PROXIES = anySpellingOf([
  // Who the user is.
  '(?:x-)?remote-*',
  'x-(?:webauth|auth-request|authentik|vouch|pomerium-claim|consumer|goog-authenticated-user)-*',
  'x-(?:(?:auth|authenticated|proxy)-)?(?:user|username|email|groups|roles)',
  'x-(?:user-?(?:id|name|email|info|groups|roles)|auth-subject|authenticated-userid|credential-identifier)',
  'x-(?:ms-client-principal*|amzn-oidc-identity|appengine-user-*)',
  'l5d-client-id',
  '(?:oidc-claim|tailscale-user|kubeflow|cf-access-authenticated-user)-*',
  // Which certificate the client showed.
  '(?:x-)?(?:ssl-client|client-cert)*',
  'x-(?:arr-clientcert|(?:client|ssl)-(?:verify|dn)|amzn-mtls-*)',
  // Where the client is.
  '(?:x-)?forwarded(?:-*)?',
  '(?:x|true|fastly|fly|x-cluster|x-azure)-client-?ip',
  '(?:client|x-real|x-originating|cf-connecting)-ip(?:v6)?',
  'x-envoy-(?:external-address|internal|original-*)',
  'cloudfront-(?:viewer|forwarded)-*',
  // What the client asked for.
  'x-original-(?:ur[il]|host|proto|for|method|(?:forwarded|remote)-*)',
  'x-(?:rewrite-url|replaced-path|host|scheme|url-scheme|ingress-path)',
  '(?:x-)?script-name',
  'front-end-https',
  // CGI turns this one into the variable HTTP_PROXY, which sends the app's own calls wherever it says.
  'proxy',
]);

/** Any spelling of the headers that tell a backend who the user is, as Kubernetes names them. */
export function isIdentityHeader(name: string): boolean {
  return IDENTITY.test(name);
}

/** Any spelling of the `X-Forwarded-*` headers that the gateway writes. */
export function isForwardingHeader(name: string): boolean {
  return FORWARDING.test(name);
}

/** Any spelling of a header by which proxies tell an app who or where the user is. */
export function isProxyClaim(name: string): boolean {
  return FROM_PROXIES.test(name);
}
