import { Multimap } from '../base/multimap.js';
import type { AccessRequest, Authorizer, Grant, User } from '../model/identity.js';

function covers({ namespace, verbs, resources, names }: Grant, wanted: AccessRequest): boolean {
  return (
    (namespace === undefined || namespace === wanted.namespace) &&
    (verbs.includes('*') || (wanted.verb !== '' && verbs.includes(wanted.verb))) &&
    resources.includes(wanted.resource) &&
    (names.length === 0 || wanted.names.some((name) => name !== '' && names.includes(name)))
  );
}

function bySubject(grants: readonly Grant[]): Multimap<string, Grant> {
  const index = new Multimap<string, Grant>();
  for (const grant of grants) for (const subject of grant.subjects) index.add(subject, grant);
  return index;
}

function isGranted(grants: Multimap<string, Grant>, { name, groups }: User, wanted: AccessRequest): boolean {
  const subjects = [`User:${name}`, ...groups.map((group) => `Group:${group}`)];
  return subjects.some((subject) => [...grants.get(subject)].some((grant) => covers(grant, wanted)));
}

/** Decides by the roles and bindings in the manifests. What no rule allows is refused. */
export class Rbac implements Authorizer {
  /** Undefined while RBAC is off. Nothing turns it off again, so removing the last rule opens nothing. */
  #grants: Multimap<string, Grant> | undefined;
  #limit: Multimap<string, Grant> | undefined;

  /** Unless it is on from the start, it allows everything until the manifests first have a rule. */
  constructor(onFromStart: boolean) {
    if (onFromStart) this.replace([]);
  }

  replace(grants: readonly Grant[]): void {
    this.#grants = bySubject(grants);
  }

  /** From now on a request needs one of these too. That can take rights away, and never give any. */
  limitTo(grants: readonly Grant[] | undefined): void {
    this.#limit = grants && bySubject(grants);
  }

  allows(user: User, wanted: AccessRequest): boolean {
    if (!this.#grants) return true;
    return isGranted(this.#grants, user, wanted) && (!this.#limit || isGranted(this.#limit, user, wanted));
  }
}
