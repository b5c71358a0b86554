import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { messageOf } from '../../base/errors.js';
import { spellerOf } from '../../base/near-miss.js';
import { quoted } from '../../base/text.js';
import { findPort, portsThereAre } from '../../model/service.js';
import {
  chosenNamesIn,
  type PemFile,
  type ReadPem,
  SETTING_NAMES,
  type Settings,
  settingNamed,
} from '../../model/settings.js';
import type { ServiceObject } from './objects.js';

export type { ReadPem };

export const ANNOTATION_PREFIX = 'slashgate/';
export const ADDRESS = `${ANNOTATION_PREFIX}address`;
export const RESTART_COMMAND = `${ANNOTATION_PREFIX}restart-command`;
export const POD_ANNOTATIONS = [ADDRESS, RESTART_COMMAND];

/** Relative paths start at `folder`. Each file asked for is added to `seen`, so that it can be watched. */
export function pemReader(folder: string, seen: Set<string>): ReadPem {
  const files = new Map<string, PemFile>();
  return (relative) => {
    const path = resolve(folder, relative);
    seen.add(path);
    const known = files.get(path);
    if (known) return known;
    const pem = readFileSync(path, 'utf8');
    if (!/-----BEGIN [^-]+-----[\s\S]+-----END [^-]+-----/.test(pem)) throw new Error(`${path} is not a PEM file`);
    const file = { path, pem };
    files.set(path, file);
    return file;
  };
}

const spellSetting = spellerOf(SETTING_NAMES);
const ANNOTATIONS = [...SETTING_NAMES.map((name) => ANNOTATION_PREFIX + name), ...POD_ANNOTATIONS];
const spellName = spellerOf(ANNOTATIONS.map((key) => key.slice(ANNOTATION_PREFIX.length)));
const spellPrefix = spellerOf([ANNOTATION_PREFIX]);

/** For a key such as `slashgate.io/rate-limit` or `slashgate-rate-limit`: the annotation that it was meant to be. */
export function annotationMeant(key: string): string | undefined {
  const [, prefix = '', rest = ''] = /^(.*)\/(.*)$/s.exec(key) ?? /^([^._-]*)(.*)$/s.exec(key) ?? [];
  const name = prefix.split('.').some(spellPrefix) ? spellName(rest) : undefined;
  return name && ANNOTATION_PREFIX + name !== key ? ANNOTATION_PREFIX + name : undefined;
}

/** One setting, from an annotation or from `--set`. */
export function parseSetting(name: string, input: unknown, readPem: ReadPem): Settings {
  const known = settingNamed(name);
  if (known) return { [name]: known.read(input, readPem) };
  const meant = spellSetting(name);
  const hint = meant ? `; did you mean ${meant}?` : '';
  throw new Error(`unknown setting ${quoted(name)}; the settings are ${SETTING_NAMES.join(', ')}${hint}`);
}

function unknownPortIn(settings: Settings, { ports }: ServiceObject): string | undefined {
  const stray = Object.keys(settings['app-protocol'] ?? {}).find((port) => port !== '*' && !findPort(ports, port));
  if (stray) return `app-protocol: the service has no port ${quoted(stray)}; ${portsThereAre(ports)}`;
  for (const { chosen, port } of chosenNamesIn(settings)) {
    if (findPort(ports, port)) continue;
    const what = port ? `the service has no port ${quoted(port)}` : `write PORT=${chosen} to say which port it is for`;
    return `hostnames: ${what}; ${portsThereAre(ports)}`;
  }
  return undefined;
}

/** What is wrong with a service's settings taken together. */
export function settingsProblem(settings: Settings, service: ServiceObject | undefined): string | undefined {
  const unknownPort = service && !service.anyPort && unknownPortIn(settings, service);
  if (unknownPort) return unknownPort;
  const { 'tls-cert-file': cert, 'tls-key-file': key } = settings;
  if (!cert && !key) return undefined;
  if (!cert || !key) return 'tls-cert-file and tls-key-file must be set together';
  try {
    createSecureContext({ cert: cert.pem, key: key.pem });
    return undefined;
  } catch (error) {
    return `${cert.path} and ${key.path} are not a certificate and its key: ${messageOf(error)}`;
  }
}
