import * as z from 'zod';
import { messageOf } from '../../base/errors.js';
import { quoted } from '../../base/text.js';
import { protocolNamed } from '../../model/protocol.js';
import type { Settings } from '../../model/settings.js';
import {
  type Checker,
  dig,
  dnsLabel,
  type Finding,
  hostOrSocket,
  listOf,
  type Mapping,
  metadataNamed,
  oneOf,
  optional,
  portName,
  portNumber,
  portReference,
  text,
  textMap,
  transportProtocol,
} from './fields.js';
import type { ServiceObject } from './objects.js';
import { ANNOTATION_PREFIX, annotationMeant, POD_ANNOTATIONS, parseSetting, type ReadPem } from './settings.js';

const metadata = metadataNamed(dnsLabel);

const serviceSpec = z.object({
  type: optional(oneOf('ClusterIP', 'NodePort', 'LoadBalancer', 'ExternalName')),
  externalName: optional(hostOrSocket),
  clusterIP: optional(text),
  clusterIPs: listOf(text),
  sessionAffinity: optional(oneOf('None', 'ClientIP')),
  ipFamilies: listOf(text),
  selector: textMap,
  ports: listOf(
    z.object({
      name: optional(portName),
      port: portNumber,
      // Kubernetes takes 0 for left out.
      targetPort: z.preprocess((given) => (`${given}` === '0' ? undefined : given), optional(portReference)),
      protocol: optional(transportProtocol),
      appProtocol: optional(text),
    }),
  ),
});

/** A bad setting is put in `faults`: among the errors for a file, among the warnings for a cluster. */
function readSettings(raw: Mapping, checker: Checker, readPem: ReadPem, faults: Finding[]): Settings {
  const path = ['metadata', 'annotations'];
  const settings: Settings = {};
  for (const [key, value] of Object.entries(checker.read(textMap, dig(raw, ...path), path) ?? {})) {
    if (!key.startsWith(ANNOTATION_PREFIX)) {
      const meant = annotationMeant(key);
      if (meant)
        faults.push({ path: [...path, key], message: `is not an annotation of the gateway's; did you mean ${meant}?` });
      continue;
    }
    try {
      Object.assign(settings, parseSetting(key.slice(ANNOTATION_PREFIX.length), value, readPem));
    } catch (error) {
      const hint = POD_ANNOTATIONS.includes(key) ? ` (${key} belongs on a pod)` : '';
      faults.push({ path: [...path, key], message: messageOf(error) + hint });
    }
  }
  return settings;
}

export function readService(
  raw: Mapping,
  checker: Checker,
  readPem: ReadPem,
  settingFaults = checker.errors,
): ServiceObject | undefined {
  const meta = checker.read(metadata, raw.metadata, ['metadata']);
  const settings = readSettings(raw, checker, readPem, settingFaults);
  const spec = checker.read(serviceSpec, raw.spec, ['spec']);
  if (!meta || !spec) return undefined;

  const external = spec.type === 'ExternalName';
  if (external && !spec.externalName)
    checker.fail(['spec', 'externalName'], 'is required when the type is ExternalName');
  const ports: ServiceObject['ports'] = [];
  spec.ports.forEach(({ name = '', port, targetPort = port, protocol = 'TCP', appProtocol }, i) => {
    if (protocol !== 'TCP') return;
    const at = ['spec', 'ports', i];
    if (ports.some((other) => other.port === port)) checker.fail([...at, 'port'], `the port ${port} is given twice`);
    else if (ports.some((other) => other.name === name)) {
      checker.fail(
        [...at, 'name'],
        name ? `the name ${quoted(name)} is given twice` : 'is required when there are several ports',
      );
    }
    const known = protocolNamed(appProtocol);
    ports.push({
      name,
      port,
      targetPort,
      protocol: known,
      ...(appProtocol && !known && { otherProtocol: appProtocol }),
    });
  });
  const isHeadless = (spec.clusterIP ?? spec.clusterIPs[0]) === 'None';
  const anyPort = (external || isHeadless) && spec.ports.length === 0;
  if (anyPort) ports.push({ name: '', port: 80, targetPort: 80, protocol: undefined });
  return {
    kind: 'Service',
    namespace: meta.namespace,
    name: meta.name,
    ports,
    selector: external || Object.keys(spec.selector).length === 0 ? undefined : spec.selector,
    externalName: external ? spec.externalName : undefined,
    ...(anyPort && { anyPort, declaresNoPort: true }),
    family: spec.ipFamilies[0],
    sticky: spec.sessionAffinity === 'ClientIP',
    settings,
  };
}
