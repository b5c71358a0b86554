import { METHODS } from 'node:http';

const STANDARD = new Set(METHODS);

/**
 * Any token is a method, but not a standard one in another case. A backend that takes `head` for HEAD would send no
 * body where the gateway waits for one, and its next reply would be read as that body.
 */
export function isMiscased(method: string): boolean {
  return !STANDARD.has(method) && STANDARD.has(method.toUpperCase());
}
