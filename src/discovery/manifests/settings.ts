import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { hostnameOf, isHost } from '../../base/address.js';
import { messageOf } from '../../base/errors.js';
import { spellerOf } from '../../base/near-miss.js';
import { quoted } from '../../base/text.js';
import {
  parseBoolean,
  parseChoice,
  parseCount,
  parseDurationMs,
  parsePositiveMs,
  parseRate,
} from '../../base/units.js';
import { SIGN_IN_PATH } from '../../model/caller.js';
import { isForwardingHeader, isIdentityHeader } from '../../model/own-headers.js';
import { type AppProtocols, PROTOCOL_NAMES, protocolNamed } from '../../model/protocol.js';
import { DNS_LABEL, findPort, portsThereAre } from '../../model/service.js';
import { chosenNamesIn, type PemFile, type Settings } from '../../model/settings.js';
import { parseHeaderEdits } from './header-edits.js';
import type { ServiceObject } from './objects.js';

export const ANNOTATION_PREFIX = 'slashgate/';
export const ADDRESS = `${ANNOTATION_PREFIX}address`;
export const RESTART_COMMAND = `${ANNOTATION_PREFIX}restart-command`;
export const POD_ANNOTATIONS = [ADDRESS, RESTART_COMMAND];

/** Reads a file that a setting names, or throws. */
export type ReadPem = (path: string) => PemFile;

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

/** As a browser writes it in `Origin`. Apps and extensions have schemes of their own. */
function parseOrigin(text: string): string {
  if (text === '*') return text;
  const url = /^[a-z][\w+.-]*:\/\/[^/?#@*]+\/?$/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url) throw new Error(`${quoted(text)} is neither an origin such as https://app.example.com nor *`);
  return `${url.protocol}//${url.host}`;
}

function parseHeaderName(text: string): string {
  if (!/^\w[\w.-]*$/.test(text)) throw new Error(`${quoted(text)} is not a header's name`);
  if (isForwardingHeader(text) || isIdentityHeader(text)) throw new Error(`${quoted(text)} is the gateway's own`);
  return text.toLowerCase();
}

function parseCookieName(text: string): string {
  if (!/^(?:\*|[^\p{Cc};=*]+)$/u.test(text)) throw new Error(`${quoted(text)} is neither a cookie's name nor *`);
  return text;
}

/** It has nothing that servers read in different ways: no escape, parameter, dot segment or doubled slash. */
const PLAIN_PATH = /^(?:\/(?!\.\.|\.(?:\/|$))[\w.~!$&'()+=:@-]+)*(?:\/\*?)?$/;

function parsePublicPath(text: string): string {
  if (text === '' || !PLAIN_PATH.test(text))
    throw new Error(`${quoted(text)} is neither a plain path such as /manifest.json nor a prefix such as /hooks/*`);
  if (text.startsWith(SIGN_IN_PATH)) throw new Error(`${quoted(text)} is the gateway's own`);
  return text;
}

/** `NAME` or `PORT=NAME`. A browser reads a name whose last label is a number as an address. */
function parseChosenName(text: string): string {
  const entry = text.toLowerCase().replace(/\.$/, '');
  const name = entry.replace(/^[a-z\d-]+=/, '');
  const isName = name.length <= 253 && name.split('.').every((label) => DNS_LABEL.test(label));
  if (isName && !/(?:^|\.)(?:\d+|0x[\da-f]*)$/.test(name)) return entry;
  throw new Error(`${quoted(text)} is neither a DNS name such as grafana.example.com nor PORT=NAME`);
}

/** `PROTOCOL` for every port, `PORT=PROTOCOL` for one, or several of those with commas. */
function parseAppProtocols(text: string): AppProtocols {
  const entries = text.split(',').map((part) => {
    const [, port = '*', given = ''] = /^\s*(?:([a-z\d-]+)\s*[=:]\s*)?(.*?)\s*$/s.exec(part) ?? [];
    const name = protocolNamed(given)?.name;
    if (name) return [port, name];
    throw new Error(
      `${quoted(part)} is neither PROTOCOL nor PORT=PROTOCOL; the protocols are ${PROTOCOL_NAMES.join(', ')}`,
    );
  });
  return Object.fromEntries(entries);
}

const PARSERS: { [Name in keyof Settings]-?: (text: string, readPem: ReadPem) => Settings[Name] } = {
  'app-protocol': parseAppProtocols,
  browse: (text) => parseChoice(text, ['prefix', 'hostname']),
  'connect-timeout': parsePositiveMs,
  'cors-origins': (text) => (text.trim().match(/[^\s,]+/g) ?? ['']).map(parseOrigin),
  'first-byte-timeout': parseDurationMs,
  'forward-bearer': parseBoolean,
  'forward-cookies': (text) => (text.match(/[^\s,]+/g) ?? ['']).map(parseCookieName),
  'forward-headers': (text) => (text.match(/[^\s,]+/g) ?? ['']).map(parseHeaderName),
  'health-path': (text) => {
    if (text === '' || /^https?:\/\//i.test(text)) throw new Error(`${quoted(text)} is not a path such as /healthz`);
    return text;
  },
  host: (text) => {
    if (/^([\w.-]+|\[[\da-f:.]+\])(:\d+)?$/i.test(text) && isHost(hostnameOf(text))) return text;
    throw new Error(`${quoted(text)} is not client, backend or a host name`);
  },
  hostnames: (text) => [...new Set((text.match(/[^\s,]+/g) ?? ['']).map(parseChosenName))],
  'identity-headers': parseBoolean,
  'idle-timeout': parseDurationMs,
  'keep-prefix': parseBoolean,
  'max-requests': parseCount,
  'outlier-detection': parseBoolean,
  'public-paths': (text) => (text.match(/[^\s,]+/g) ?? ['']).map(parsePublicPath),
  'rate-limit': parseRate,
  'request-headers': (text) => parseHeaderEdits(text, true),
  'response-headers': (text) => parseHeaderEdits(text, false),
  rewrite: (text) => parseChoice(text, ['all', 'headers', 'none']),
  'tls-ca-file': (text, readPem) => readPem(text),
  'tls-cert-file': (text, readPem) => readPem(text),
  'tls-key-file': (text, readPem) => readPem(text),
  'tls-server-name': (text) => {
    if (!isHost(text)) throw new Error(`${quoted(text)} is not a host name`);
    return text;
  },
  'tls-skip-verify': parseBoolean,
};

export const SETTING_NAMES = Object.keys(PARSERS) as (keyof Settings)[];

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
export function parseSetting(name: string, text: string, readPem: ReadPem): Settings {
  const known = SETTING_NAMES.find((candidate) => candidate === name);
  if (known) return { [known]: PARSERS[known](text, readPem) };
  const meant = spellSetting(name);
  const hint = meant ? `; did you mean ${meant}?` : '';
  throw new Error(`unknown setting ${quoted(name)}; the settings are ${SETTING_NAMES.join(', ')}${hint}`);
}

/** What is wrong with a service's settings taken together. */
export function settingsProblem(settings: Settings, service: ServiceObject | undefined): string | undefined {
  const named = service && !service.anyPort ? Object.keys(settings['app-protocol'] ?? {}) : [];
  const stray = named.find((port) => port !== '*' && !findPort(service?.ports ?? [], port));
  if (stray) return `app-protocol: the service has no port ${quoted(stray)}; ${portsThereAre(service?.ports ?? [])}`;
  for (const { chosen, port } of service && !service.anyPort ? chosenNamesIn(settings) : []) {
    if (findPort(service?.ports ?? [], port)) continue;
    const what = port ? `the service has no port ${quoted(port)}` : `write PORT=${chosen} to say which port it is for`;
    return `hostnames: ${what}; ${portsThereAre(service?.ports ?? [])}`;
  }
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
