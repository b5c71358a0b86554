// A gateway as a team would run it: the group `devs` may use the services `web` and `wiki`, and nobody `vault`.
import { flagOf } from '../../dist/config/options.js';
import { TestProvider } from './provider.js';
import { NS, rig, tempFile } from './rig.js';
import { Tab } from './tab.js';
import { Backend } from './wire.js';

export const TOKENS = 'alice-secret,alice,1,devs\nbob-secret,bob,2\n';

export function rolesFor(resourceNames) {
  const metadata = { name: 'apps' };
  return [
    {
      kind: 'Role',
      metadata,
      rules: [{ apiGroups: [''], resources: ['services/proxy'], resourceNames, verbs: ['*'] }],
    },
    {
      kind: 'RoleBinding',
      metadata,
      roleRef: { kind: 'Role', name: 'apps' },
      subjects: [{ kind: 'Group', name: 'devs' }],
    },
  ];
}

export const asFlags = (options) =>
  Object.entries(options).flatMap(([name, values]) => [values].flat().map((value) => `${flagOf(name)}=${value}`));

/** Adds the URLs at which a browser finds things. */
export function withUrls(g, root = `http://localhost:${g.port}`) {
  const at = (name) => `${root.replace('//', `//${name}.default.`)}/`;
  return Object.assign(g, { root, at, under: (name) => `${root}${NS}/services/${name}/proxy/` });
}

/** `replica` starts another with the same files and backend. */
export async function team(t, { backend, start = rig, ...given } = {}) {
  const target = backend ?? (await Backend.start(t));
  const options = {
    backend: target,
    service: ['web', 'wiki', 'vault'].map((name) => `${name}=${target.url}`),
    objects: rolesFor(['web', 'wiki']),
    authorizationMode: 'RBAC',
    accessLog: true,
    ...given,
  };
  const g = await start(t, options);
  const root = g.url.replace('127.0.0.1', 'localhost');
  return Object.assign(withUrls(g, root), { options, replica: (more) => start(t, { ...options, ...more }) });
}

export async function tokenTeam(t, options) {
  return Object.assign(await team(t, { tokenAuthFile: tempFile(t, 'tokens.csv', TOKENS), ...options }), {
    tab: new Tab(),
  });
}

export async function oidcTeam(t, options, providerOptions) {
  const provider = await TestProvider.start(t, providerOptions);
  const g = await team(t, { ...provider.options, authorizationMode: 'RBAC', ...options });
  provider.register(g.root);
  return Object.assign(g, { provider, tab: new Tab({ ca: provider.ca }) });
}
