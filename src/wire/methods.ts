import { METHODS } from 'node:http';

const STANDARD = new Set(METHODS);

/**
 * Any token is a method, but not a standard one in another case. A backend that takes `head` for HEAD would send no
 * body where the gateway waits for one, and its next reply would be read as that body.
 */
export function methodProblem(method: string): string | undefined {
  if (STANDARD.has(method) || !STANDARD.has(method.toUpperCase())) return undefined;
  return `the method "${method}" must be written in capitals`;
}
