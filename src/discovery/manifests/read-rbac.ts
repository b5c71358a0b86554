import * as z from 'zod';
import { spellerOf } from '../../base/near-miss.js';
import { quoted } from '../../base/text.js';
import {
  type Checker,
  listOf,
  type Mapping,
  matching,
  metadataNamed,
  oneOf,
  optional,
  text,
  textMap,
} from './fields.js';
import type { BindingObject, RoleObject } from './objects.js';

const metadata = metadataNamed(matching('a name without "/" or "%"', /^[^/%]+$/));
const texts = listOf(text);

const expression = z
  .strictObject({ key: text, operator: oneOf('In', 'NotIn', 'Exists', 'DoesNotExist'), values: texts })
  .refine(
    ({ operator, values }) => operator.endsWith('In') === values.length > 0,
    'In and NotIn need values, and Exists and DoesNotExist take none',
  );

// A misspelt `resourceNames` would grant every name, and a misspelt `matchLabels` choose every role. So rules and
// selectors take no field that they do not know.
const role = z.object({
  metadata,
  rules: listOf(
    z.strictObject({ apiGroups: texts, resources: texts, resourceNames: texts, verbs: texts, nonResourceURLs: texts }),
  ),
  aggregationRule: optional(
    z.object({
      clusterRoleSelectors: listOf(z.strictObject({ matchLabels: textMap, matchExpressions: listOf(expression) })),
    }),
  ),
});

const binding = z.object({
  metadata,
  roleRef: z.object({ kind: oneOf('Role', 'ClusterRole'), name: text }),
  subjects: listOf(z.object({ kind: oneOf('User', 'Group', 'ServiceAccount'), name: text, namespace: optional(text) })),
});

/** Includes spellings such as `svc/proxy`, which grant nothing but show that their author means to limit access. */
const MEANS_PROXY = /^(?:services|svc|pods|po)\/(?:proxy|\*)$/;
const [spellResource, spellProxy] = [spellerOf(['services', 'pods']), spellerOf(['proxy'])];

/** Rules on the proxy's resources turn authorization on, so a misspelt one could leave every service open to all who sign in. */
function proxyResourceMeant(given: string): string | undefined {
  const [resource = '', subresource = ''] = given.split('/');
  const meant = spellProxy(subresource) && spellResource(resource);
  return meant && `${meant}/proxy`;
}

export function readRole(raw: Mapping, checker: Checker): RoleObject | undefined {
  const kind = raw.kind as RoleObject['kind'];
  const parsed = checker.read(role, raw, []);
  if (!parsed) return undefined;
  const { namespace, name, labels } = parsed.metadata;
  const rules = parsed.rules.flatMap(({ apiGroups, resources, resourceNames, verbs }, i) => {
    for (const given of resources) {
      const meant = proxyResourceMeant(given);
      if (meant && meant !== given)
        checker.fail(['rules', i, 'resources'], `${quoted(given)} is no resource; did you mean ${meant}?`);
    }
    const proxied = (['services', 'pods'] as const).filter((resource) =>
      resources.some((given) => ['*', '*/proxy', `${resource}/proxy`].includes(given)),
    );
    return proxied.length > 0 && apiGroups.some((group) => group === '' || group === '*')
      ? [{ verbs, resources: proxied, names: resourceNames }]
      : [];
  });
  const aggregates = parsed.aggregationRule?.clusterRoleSelectors ?? [];
  const isAboutProxy =
    rules.length > 0 || parsed.rules.some(({ resources }) => resources.some((given) => MEANS_PROXY.test(given)));
  return { kind, namespace: kind === 'Role' ? namespace : '', name, labels, rules, isAboutProxy, aggregates };
}

export function readBinding(raw: Mapping, checker: Checker): BindingObject | undefined {
  const kind = raw.kind as BindingObject['kind'];
  const parsed = checker.read(binding, raw, []);
  if (!parsed) return undefined;
  const namespace = kind === 'RoleBinding' ? parsed.metadata.namespace : '';
  if (!namespace && parsed.roleRef.kind === 'Role')
    return checker.fail(['roleRef', 'kind'], 'must be ClusterRole in a ClusterRoleBinding');
  const subjects = parsed.subjects.map((subject) =>
    subject.kind === 'ServiceAccount'
      ? `User:system:serviceaccount:${subject.namespace ?? namespace}:${subject.name}`
      : `${subject.kind}:${subject.name}`,
  );
  return {
    kind,
    namespace,
    name: parsed.metadata.name,
    subjects,
    role: `${parsed.roleRef.kind === 'Role' ? namespace : ''}/${parsed.roleRef.name}`,
  };
}
