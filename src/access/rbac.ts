import { Multimap } from '../base/multimap.js';
import type { AccessRequest, Authorizer, Grant, Rule, User } from '../model/identity.js';

function covers({ verbs, resources, names }: Rule, wanted: AccessRequest): boolean {
  return (
    (verbs.includes('*') || (wanted.verb !== '' && verbs.includes(wanted.verb))) &&
    resources.includes(wanted.resource) &&
    (names.length === 0 || wanted.names.some((name) => name !== '' && names.includes(name)))
  );
}

/** The rules of each role, by the namespace and the subject that it is bound to. */
type Index = Multimap<string, Rule[]>;

/** The length makes the key unambiguous, whatever characters its two parts hold. */
function keyOf(namespace: string, subject: string): string {
  return `${namespace.length} ${namespace}${subject}`;
}

function bySubject(grants: readonly Grant[]): Index {
  const index: Index = new Multimap();
  for (const { rules, bindings } of grants)
    for (const { subjects, namespace } of bindings)
      for (const subject of subjects) index.add(keyOf(namespace, subject), rules);
  return index;
}

function isGranted(index: Index, { name, groups }: User, wanted: AccessRequest): boolean {
  const allows = (key: string): boolean =>
    [...index.get(key)].some((rules) => rules.some((rule) => covers(rule, wanted)));
  const subjects = [`User:${name}`, ...groups.map((group) => `Group:${group}`)];
  return subjects.some((subject) => allows(keyOf('', subject)) || allows(keyOf(wanted.namespace, subject)));
}

/** Decides by the roles and bindings in the manifests. What no rule allows is refused. */
export class Rbac implements Authorizer {
  /** Undefined while RBAC is off. Nothing turns it off again, so removing the last rule opens nothing. */
  #grants: Index | undefined;
  #limit: Index | undefined;

  /** Unless RBAC is on from the start, it allows everything until the manifests first have a rule. */
  constructor(onFromStart: boolean) {
    if (onFromStart) this.replace([]);
  }

  replace(grants: readonly Grant[]): void {
    this.#grants = bySubject(grants);
  }

  /** From now on a request also needs one of these grants, so they can take rights away but never add any. */
  limitTo(grants: readonly Grant[] | undefined): void {
    this.#limit = grants && bySubject(grants);
  }

  allows(user: User, wanted: AccessRequest): boolean {
    if (!this.#grants) return true;
    return isGranted(this.#grants, user, wanted) && (!this.#limit || isGranted(this.#limit, user, wanted));
  }
}
