// The status page in a browser, and the sources of services that its tests run with.
import { deepEqual } from 'node:assert/strict';
import { openBrowser, PATIENCE_MS } from './browser.js';
import { clusterPod, clusterService, slice } from './control-plane.js';
import { FakeCluster } from './fake-cluster.js';
import { NS, pod, rig, service } from './rig.js';
import { until } from './wire.js';

export const at = (name) => `${NS}/services/${name}/proxy/`;

/**
 * A source has the `host` that backends listen on, and `start(t, apps, options)`. Each app is `{ ports, settings, spare }`:
 * it has a pod NAME-0 and so on for each port, and with `spare` a second service port that has no endpoints.
 */
export function fromFiles(usual = {}) {
  const objectsOf = ([app, { ports, settings, spare }]) => {
    const more = spare ? [{ name: 'spare', port: 81, targetPort: 'absent' }] : [];
    return [
      service(app, { ports: [{ name: 'http', port: 80, targetPort: 'app' }, ...more] }, annotationsOf(settings)),
      ...ports.map((port, i) => pod(`${app}-${i}`, port, {}, { app })),
    ];
  };
  return {
    host: '127.0.0.1',
    start: (t, apps, options) => rig(t, { objects: Object.entries(apps).flatMap(objectsOf), ...usual, ...options }),
  };
}

function annotationsOf(settings = {}) {
  return Object.fromEntries(Object.entries(settings).map(([name, value]) => [`slashgate/${name}`, value]));
}

function clusterObjects(apps, hostOf, portOf) {
  return Object.entries(apps).flatMap(([app, { ports, settings, spare }]) => [
    clusterService(
      app,
      { ports: [{ name: 'http', port: 80 }, ...(spare ? [{ name: 'spare', port: 81 }] : [])] },
      annotationsOf(settings),
    ),
    ...ports.flatMap((given, i) => {
      const [name, host, port] = [`${app}-${i}`, hostOf(), portOf(`${app}-${i}`, given)];
      return [clusterPod(name, host, port), slice(app, port, [[host, name]], i)];
    }),
  ]);
}

async function following(t, { kubeconfig }, options) {
  const g = await rig(t, { cluster: true, kubeconfig, ...options });
  await g.gateway.ready;
  return g;
}

/** Its pods are reached over port-forward. */
export function fromFakeCluster() {
  return {
    host: '127.0.0.1',
    async start(t, apps, options) {
      const cluster = await FakeCluster.start(t);
      let last = 0;
      const forwarded = (name, port) => cluster.move(name, port) ?? 8080;
      for (const object of clusterObjects(apps, () => `192.0.2.${++last}`, forwarded)) cluster.add(object);
      return Object.assign(await following(t, cluster, { via: 'port-forward', ...options }), { cluster });
    },
  };
}

export function fromControlPlane(plane, usual = {}) {
  const host = '192.0.2.11';
  return {
    host,
    async start(t, apps, options) {
      const objects = clusterObjects(
        apps,
        () => host,
        (_, port) => port,
      );
      await Promise.all(objects.map((object) => plane.create(object)));
      t.after(() => Promise.all(objects.map((object) => plane.remove(object))));
      return following(t, plane, { ...usual, ...options });
    },
  };
}

/** The test fails if the page's script throws. */
export async function openPage(t, url, contextOptions) {
  const page = await openBrowser(t, contextOptions);
  const errors = [];
  page.on('pageerror', (error) => errors.push(error));
  t.after(() => deepEqual(errors, []));
  await page.goto(url);
  return page;
}

export const rowOf = (page, name) =>
  page.locator('#services tr', { has: page.getByRole('link', { name: `default/${name}`, exact: true }) });

export const untilRow = (page, name, text) => rowOf(page, name).filter({ hasText: text }).waitFor();

export const untilText = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

export const untilTitle = (page, title) =>
  until(`the title ${title}`, async () => (await page.title()) === title, PATIENCE_MS);

/** Resolves once the page has drawn the answers to this many further polls. */
export async function afterPolls(page, count) {
  for (let i = 0; i <= count; i++) await page.waitForRequest(/page\/overview/);
}

export async function signIn(page, token) {
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
  await page.getByText('Signed in as').waitFor();
}

/** The text of those elements that are not wholly within the window's width and their scrolling box, or are squeezed. */
export function unreadable(page, selector) {
  return page.locator(selector).evaluateAll((elements) => {
    if (elements.length === 0) return ['there are none'];
    if (document.documentElement.scrollWidth > innerWidth) return ['the page scrolls sideways'];
    return elements.flatMap((element) => {
      const { left, right, width, height } = element.getBoundingClientRect();
      const edge = element.closest('.scroll')?.getBoundingClientRect().right ?? innerWidth;
      return left < 0 || right > edge + 1 || width <= height ? [element.textContent] : [];
    });
  });
}
