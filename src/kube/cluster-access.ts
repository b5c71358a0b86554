/** Which cluster to use, and as whom. The names are those of kubectl's global flags, and outrank the kubeconfig. */
export interface ClusterAccess {
  kubeconfig?: string | undefined;
  /** The file that says which credential plugins may run. The default is KUBERC, or ~/.kube/kuberc. */
  kuberc?: string | undefined;
  context?: string | undefined;
  cluster?: string | undefined;
  user?: string | undefined;
  server?: string | undefined;
  token?: string | undefined;
  as?: string | undefined;
  asGroups?: readonly string[] | undefined;
  asUid?: string | undefined;
  certificateAuthority?: string | undefined;
  clientCertificate?: string | undefined;
  clientKey?: string | undefined;
  insecureSkipTlsVerify?: boolean | undefined;
  tlsServerName?: string | undefined;
  username?: string | undefined;
  password?: string | undefined;
  /** How long a connection is idle before TCP checks it. The default is 30 s, and 0 turns that off. */
  keepAliveMs?: number | undefined;
  /** Told of trouble that fails no request by itself. */
  warn?: ((message: string) => void) | undefined;
}
