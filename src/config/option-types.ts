// What a program may give as options. The command line's flags are parsed into the same.

/** Milliseconds, or text such as `'500ms'`, `'30s'` or `'5m'`. */
export type Duration = number | string;
/** Bytes, or text such as `'64Ki'`. */
export type Size = number | string;
export type Count = number | string;
export type Texts = string | readonly string[];
/** A path, or `false` for none. */
export type File = string | false;
/** One backend or several. A number is a port of `localhost`. */
export type Addresses = string | number | readonly (string | number)[];

/** A service's settings, under the names of their annotations. */
export interface ServiceSettings {
  /** `PROTOCOL` for every port, or `PORT=PROTOCOL` for one: http, https, h2c, grpc or grpcs. */
  'app-protocol'?: Texts;
  /** Where a browser runs its pages. `'prefix'` trusts them with the gateway's origin, which a mounted one shares with your app. */
  browse?: 'prefix' | 'hostname';
  'connect-timeout'?: Duration;
  /** Origins whose pages may call the service. */
  'cors-origins'?: Texts;
  'first-byte-timeout'?: Duration | false;
  /** Passes `Authorization` on from a mounted gateway, and a bearer one to a cluster's pods. */
  'forward-bearer'?: boolean;
  /** The names of the cookies that the backend gets and may set, or `'*'`. Default all, but none when mounted. */
  'forward-cookies'?: Texts;
  /** Headers such as `X-Auth-User` that any client may send, because they are part of the app's own login. */
  'forward-headers'?: Texts;
  /** Probed for readiness on endpoints that have no pod. */
  'health-path'?: string;
  /** The `Host` that the backend gets: `'client'`, `'backend'` or a name. */
  host?: string;
  /** Further names that the service answers under: `'grafana.example.com'`, or `'PORT=NAME'`. When mounted, it needs `domain`. */
  hostnames?: Texts;
  /** Sends `X-Remote-User` and `X-Remote-Group`. */
  'identity-headers'?: boolean;
  'idle-timeout'?: Duration | false;
  /** The backend gets the prefix too. */
  'keep-prefix'?: boolean;
  'max-requests'?: number;
  /** `false` keeps sending to an endpoint whose requests keep failing. */
  'outlier-detection'?: boolean;
  /** Paths that need no sign-in, such as `'/manifest.json'` or `'/hooks/*'`. */
  'public-paths'?: Texts;
  /** Such as `'10/s'`, for each user or client address. */
  'rate-limit'?: string;
  /** `'Name: value'` sets, and `'-Name'` removes. */
  'request-headers'?: Texts;
  'response-headers'?: Texts;
  /** Where a reply's URLs are put back under the prefix. */
  rewrite?: 'all' | 'headers' | 'none';
  'tls-ca-file'?: string;
  'tls-cert-file'?: string;
  'tls-key-file'?: string;
  'tls-server-name'?: string;
  'tls-skip-verify'?: boolean;
}

/** The options of both kinds of gateway. Each is a flag of `slashgate serve` in camel case. */
export interface CommonFlags {
  /** Manifest files, or folders of them. They are watched. */
  filename?: Texts;
  /** For objects and names that have none. Default `'default'`. */
  namespace?: string | false;
  /** Where a service's port really is: `{ 'shop/web:http': '127.0.0.1:3000' }`, or the flag's text. */
  endpoint?: Texts | Readonly<Record<string, Addresses>>;
  /** Services without a manifest, as the flag's text: `'web=http://127.0.0.1:3000'`. */
  service?: Texts | Readonly<Record<string, Addresses>>;
  /** Settings by service: `{ web: { 'health-path': '/healthz' } }`, or the flag's text. */
  set?: Texts | Readonly<Record<string, ServiceSettings>>;
  /** Lets a port named `https`, `grpc`, `h2c` or `http2`, with any `-suffix`, speak that protocol. Default true. */
  protocolFromPortNames?: boolean;

  /** Follows a live Kubernetes cluster. */
  cluster?: boolean;
  /** Else `KUBECONFIG`, `~/.kube/config`, or the pod's service account. */
  kubeconfig?: File;
  /** The kubeconfig's context. */
  context?: string | false;
  /** The cluster's namespaces to follow, if not all. */
  namespaces?: Texts;
  /** How the cluster's pods are reached. Default `'direct'`. */
  via?: 'direct' | 'port-forward' | 'apiserver' | 'auto';
  /** Where a cluster's `ExternalName` services and endpoints without a pod may lead. */
  allowEndpointCidrs?: Texts;
  /** Passes a bearer `Authorization` on to a cluster's pods. */
  forwardBearerTokens?: boolean;
  /** Users of this machine, by name or id or `'*'` for all, who may use a loopback port that is otherwise only yours and root's. */
  allowLocalUsers?: Texts;
  /** How often watches are renewed. Default 30 s. */
  watchTimeout?: Duration;

  /** The status page, events and metrics: a port on loopback, `'HOST:PORT'`, or `false`. Default 8081, but none when mounted. */
  adminListen?: number | string | false;
  /** Tokens for the admin listener. */
  adminTokenFile?: File;
  /** The admin listener's certificate chain, in PEM. */
  adminTlsCertFile?: File;
  /** That certificate's key. */
  adminTlsPrivateKeyFile?: File;
  /** Refuses drain, resume and probes on the admin listener. */
  adminReadOnly?: boolean;
  /** Logs a line for each request. */
  accessLog?: boolean;
  /** The least that is logged. Default `'info'`. */
  logLevel?: 'info' | 'warn' | 'error';
  /** The domain of the services' own hostnames. Default `'localhost'`, but none when mounted. */
  domain?: string;
  /** Links to `NAME--NS.DOMAIN`, which one wildcard certificate covers, and not to `NAME.NS.DOMAIN`. */
  oneLabelHostnames?: boolean;
  /** Reads `%2F` as a slash in a one-segment path under `/api/v1`, as Kubernetes' official clients mean it. Default true. */
  apiClientPaths?: boolean;
  /** Regular expressions for further hosts to accept. Beyond loopback, and when mounted, for the only ones. */
  acceptHosts?: Texts;
  /** Checks the host beyond loopback too, and also accepts IP addresses and names that public DNS cannot hold. */
  hostCheck?: boolean;
  /** The public base URL, behind another proxy. */
  externalUrl?: string | false;
  /** CIDRs of the peers whose `X-Forwarded-*` and `Forwarded` headers count. */
  trustedProxies?: Texts;

  /** Users' tokens, in kube-apiserver's CSV format. */
  tokenAuthFile?: File;
  /**
   * Who decides what a user may reach: nobody, the manifests, or the cluster. With sign-in, the default is `'Cluster'`
   * with `cluster`, and else `'RBAC'` once the manifests have rules.
   */
  authorizationMode?: 'AlwaysAllow' | 'RBAC' | 'Cluster';
  /** The OpenID Connect provider that users sign in with. */
  oidcIssuerUrl?: string | false;
  /** The gateway's client there, which is the audience of ID tokens. */
  oidcClientId?: string | false;
  /** That client's secret, unless it is a public one. */
  oidcClientSecretFile?: File;
  /** The CA of the provider's certificate, in place of the system's. */
  oidcCaFile?: File;
  /** The claim that names the user. Default `'sub'`. */
  oidcUsernameClaim?: string;
  /** Put before user names, or `'-'` for nothing. Default `ISSUER#`, unless the claim is `email`. */
  oidcUsernamePrefix?: string;
  /** The claim that lists the user's groups. */
  oidcGroupsClaim?: string | false;
  /** Put before group names. */
  oidcGroupsPrefix?: string | false;
  /** `'CLAIM=VALUE'` that every user must have. */
  oidcRequiredClaim?: Texts;
  /** Lets in only users with a verified email address at one of these domains. */
  oidcEmailDomains?: Texts;
  /** The signatures to accept, if not all that have a public key. */
  oidcSigningAlgs?: Texts;
  /** Asked for beside `openid`. */
  oidcScopes?: Texts;
  /** `'NAME=VALUE'` for the provider's sign-in page. */
  oidcAuthParam?: Texts;
  /** A folder, `memory`, or a `redis://` or `rediss://` URL. Default: a folder under the user's state directory. */
  sessionStore?: File;
  /** Keys that encrypt the stored sessions, one to a line. Redis needs them. */
  sessionKeyFile?: File;
  /** How long a sign-in lasts at most. Default 12 h. */
  sessionLifetime?: Duration;
  /** How often the provider is asked whether a session still holds. Default 5 m. */
  sessionRefreshInterval?: Duration;
  /** Take tokens and sessions over plain HTTP beyond loopback too. */
  allowCredentialsOverHttp?: boolean;

  /** Runs the exec probes, exec hooks and restart commands of manifests, on this machine. */
  allowExec?: boolean;
  /** Hosts that `POST …/probe` may name. */
  allowProbeHost?: Texts;
  /** Runs no `postStart`, `preStop` or restart command. For all but one of several gateways. */
  disableHooks?: boolean;

  /** Time to connect to an endpoint, TLS included. Default 5 s. */
  connectTimeout?: Duration;
  /** Time from the end of a request to its reply's head. Default 5 m. */
  firstByteTimeout?: Duration | false;
  /** How long a request or tunnel may be quiet. Default no limit. */
  idleTimeout?: Duration | false;
  /** How long an upload of declared length may be silent. Default 60 s. */
  bodyTimeout?: Duration | false;
  /** How long a tunnel may be quiet once one side has finished. Default 30 s. */
  halfCloseTimeout?: Duration;
  /** How long `close` goes on accepting. Default none. */
  shutdownDelay?: Duration | false;
  /** How long requests and tunnels then get to finish. Default 30 s. */
  shutdownTimeout?: Duration | false;
  /** How often DNS names are resolved again. Default 2 s. */
  dnsRefreshInterval?: Duration;
  /** Of a request's head, and of a reply's. Default 64 KiB. */
  maxHeaderSize?: Size;
  /** Memory of all its processes, which traffic is kept within. Default the container's limit, or the machine's memory. */
  maxMemory?: Size;
  /** Requests in flight to one service or pod. Default 4,096, or what the limit on file descriptors allows. */
  maxRequestsPerService?: Count;
  /** Endpoints probed each second through `…/probe`. Default 500. */
  maxProbeRate?: Count;
  /** Of one manifest file. Default 32 MiB. */
  maxManifestSize?: Size;
  /** Values that one file's YAML aliases may expand to. Default 500,000. */
  maxYamlAliasValues?: Count;
}

/** The options of the traffic listener, which a mounted gateway does not have. */
export interface ListenerFlags {
  /** A port on loopback, or `'HOST:PORT'`. 0 takes a free port. Default 8080. */
  listen?: number | string;
  /** Processes that carry traffic, or `'auto'` for one on each core. Default 1. */
  workers?: Count;
  /** The certificate chain, in PEM. */
  tlsCertFile?: File;
  /** That certificate's key. */
  tlsPrivateKeyFile?: File;
  /** Lets `cluster` listen beyond loopback with no authentication. */
  allowUnauthenticated?: boolean;
  /** Time for a client to send a request's head. Default 30 s. */
  headerTimeout?: Duration;
  /** For each worker. Default `auto`: 20,000, or what the limit on file descriptors allows. */
  maxConnections?: Count;
  /** From one address that is no trusted proxy. Default no limit. */
  maxConnectionsPerClient?: Count | false;
  /** Open streams on one HTTP/2 connection. Default 250. */
  http2MaxStreamsPerConnection?: Count;
  /** Streams that a client may reset each second, on one connection. Default 250. */
  http2MaxResetRate?: Count;
}

/** So that `{ kubeconfig: process.env.X }` compiles under `exactOptionalPropertyTypes`. */
export type OrUndefined<Options> = { [Name in keyof Options]: Options[Name] | undefined };

export interface FlagOptions extends OrUndefined<CommonFlags>, OrUndefined<ListenerFlags> {}
