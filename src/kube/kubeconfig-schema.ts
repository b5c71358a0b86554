import { z } from 'zod';

/** To client-go, a field that is null or empty is not there. */
function optional<T extends z.ZodType>(type: T): z.ZodPreprocess<z.ZodOptional<T>> {
  return z.preprocess((value) => (value === null || value === '' ? undefined : value), type.optional());
}

const text = optional(z.string());
const texts = optional(z.array(z.string()));
// kubectl reads YAML 1.1, where `yes` and `on` are true.
const flag = optional(z.union([z.boolean(), z.stringbool()], 'expected true or false'));
const data = optional(
  z
    .string()
    .transform((value) => value.replace(/[\r\n]/g, ''))
    .pipe(z.base64('expected base64'))
    .transform((value) => Buffer.from(value, 'base64').toString()),
);

const cluster = z.object({
  server: text,
  'tls-server-name': text,
  'insecure-skip-tls-verify': flag,
  'certificate-authority': text,
  'certificate-authority-data': data,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: optional(z.array(z.object({ name: text, extension: z.unknown().optional() }))),
});

const exec = z.object({
  apiVersion: text,
  command: text,
  args: texts,
  env: optional(z.array(z.object({ name: text, value: text }))),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: text,
});

const authProvider = z.object({ name: text, config: optional(z.record(z.string(), text)) });

const user = z.object({
  'client-certificate': text,
  'client-certificate-data': data,
  'client-key': text,
  'client-key-data': data,
  token: text,
  tokenFile: text,
  as: text,
  'as-uid': text,
  'as-groups': texts,
  'as-user-extra': optional(z.record(z.string(), texts)),
  username: text,
  password: text,
  'auth-provider': optional(authProvider),
  exec: optional(exec),
});

const context = z.object({ cluster: text, user: text, namespace: text });

export const KUBECONFIG = z.object({
  apiVersion: optional(z.literal('v1')),
  kind: optional(z.literal('Config')),
  'current-context': text,
  clusters: optional(z.array(z.object({ name: text, cluster: optional(cluster) }))),
  users: optional(z.array(z.object({ name: text, user: optional(user) }))),
  contexts: optional(z.array(z.object({ name: text, context: optional(context) }))),
});

/** Its `-data` field is decoded. */
export type Cluster = Partial<z.output<typeof cluster>>;
/** Its `-data` fields are decoded. */
export type User = Partial<z.output<typeof user>> & { origin?: { file: string; name: string } };
export type Context = Partial<z.output<typeof context>>;
export type Exec = z.output<typeof exec>;
export type ProviderConfig = Record<string, string | undefined>;
