import type { HostPort } from '../base/address.js';
import type { Grant, TokenEntry } from './identity.js';
import type { Pod, PodHealth } from './pod.js';
import type { Service } from './service.js';
import type { Spending } from './traffic.js';

/**
 * `/readyz` passes only in `ready`. While `syncing`, a service that is not in the table may still exist.
 * `restarting` takes the place of `ready` while no worker is alive.
 */
export type Phase = 'syncing' | 'probing' | 'ready' | 'restarting' | 'stopping';

/**
 * One step of state, as plain data that can be sent to another process.
 * A change without its `service` or `pod` is a removal. A batch of changes applies at once.
 */
export type Change =
  | { kind: 'service'; namespace: string; name: string; service?: Service | undefined }
  | { kind: 'pod'; id: string; pod?: Pod | undefined; skipPreStop?: boolean }
  | { kind: 'health'; id: string; health: PodHealth }
  | { kind: 'tokens'; entries: TokenEntry[] }
  /** What is known of this session, or without a key of all, is out of date. */
  | { kind: 'session'; key?: string | undefined }
  /** What the rate limits of another replica have let through. */
  | { kind: 'spending'; spending: Spending }
  /** The first is sent once the manifests have a rule, and before any service that came with it. */
  | { kind: 'grants'; grants: Grant[] }
  /** While the manifests cannot be loaded: what their readable parts still grant. Undefined once they load again. */
  | { kind: 'grantLimit'; grants: Grant[] | undefined }
  /** All the services whose capture is switched on, as `NAMESPACE/NAME`. */
  | { kind: 'captures'; services: string[] }
  | { kind: 'certificate'; cert: string; key: string }
  | { kind: 'phase'; phase: Phase }
  /** The addresses that the gateway listens on, and so must never dial. */
  | { kind: 'listeners'; addresses: HostPort[] };

export type Publish = (changes: Change[]) => void;
