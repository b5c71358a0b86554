/** CGI and its heirs read `X_Remote_User` and `X.Remote.User` as `X-Remote-User`. */
export function plainName(headerName: string): string {
  return headerName.toLowerCase().replace(/[^a-z\d]/g, '-');
}

/** Any spelling of the headers that tell a backend who the user is, as Kubernetes names them. */
export function isIdentityHeader(name: string): boolean {
  return /^x[^a-z\d]remote[^a-z\d](?:user|groups?|uid|extra[^a-z\d].*)$/i.test(name);
}
