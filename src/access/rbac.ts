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

/** Decides by the roles and bindings in the manifests. What no rule allows is refused. */
export class Rbac implements Authorizer {
  #bySubject = new Multimap<string, Grant>();

  replace(grants: readonly Grant[]): void {
    this.#bySubject = new Multimap();
    for (const grant of grants) for (const subject of grant.subjects) this.#bySubject.add(subject, grant);
  }

  allows({ name, groups }: User, wanted: AccessRequest): boolean {
    const subjects = [`User:${name}`, ...groups.map((group) => `Group:${group}`)];
    return subjects.some((subject) => [...this.#bySubject.get(subject)].some((grant) => covers(grant, wanted)));
  }
}
