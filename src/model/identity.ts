export interface User {
  name: string;
  uid: string;
  groups: string[];
  extra?: Record<string, string[]> | undefined;
}

/** Every user who has signed in is in this group, as in Kubernetes. */
export const AUTHENTICATED = 'system:authenticated';

/** Why a credential does not count, as in "the token has expired". */
export interface Denial {
  denied: string;
  /** It is about a session that began at the provider. */
  wasLogin?: boolean;
}

export function isDenial(found: object): found is Denial {
  return 'denied' in found;
}

export interface TokenEntry {
  token: string;
  user: User;
}

/** What a caller wants, in the terms of a Kubernetes authorization request on the `proxy` subresource. */
export interface AccessRequest {
  /** Empty for a method that Kubernetes has no verb for. */
  verb: string;
  resource: 'services' | 'pods';
  /** In place of `proxy`. Only a cluster is asked about it. */
  subresource?: 'portforward';
  namespace: string;
  /** Every spelling of the port that is asked for, the one typed first. One allowed is enough. */
  names: string[];
}

/** Each answers at once if it can. One that has to ask somebody rejects when it gets no answer. */
export interface Authenticator {
  find(token: string): User | undefined | Promise<User | undefined>;
}

export interface Authorizer {
  allows(user: User, wanted: AccessRequest): boolean | Promise<boolean>;
}

/** What a role allows. */
export interface Rule {
  verbs: string[];
  resources: AccessRequest['resource'][];
  /** Empty for all. */
  names: string[];
}

/** A role's rules, with all that are bound to it. Listed for each binding, they would grow as the product of the two. */
export interface Grant {
  rules: Rule[];
  bindings: {
    /** `User:NAME` or `Group:NAME`. */
    subjects: string[];
    /** Empty for all. */
    namespace: string;
  }[];
}
