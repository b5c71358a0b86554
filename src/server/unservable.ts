// What is refused in a request, whichever protocol or server it came by.
import { METHODS } from 'node:http';
import { quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import { isNamed } from '../wire/headers.js';

const STANDARD = new Set(METHODS);

/**
 * Any token is a method, but not a standard one in another case. A backend that takes `head` for HEAD would send no
 * body where the gateway waits for one, and its next reply would be read as that body.
 */
export function methodProblem(method: string): GatewayError | undefined {
  if (STANDARD.has(method) || !STANDARD.has(method.toUpperCase())) return undefined;
  return new GatewayError('BadRequest', `the method "${method}" must be written in capitals`);
}

export function expectProblem(expect: string | undefined): GatewayError | undefined {
  if (expect === undefined || isNamed(expect, '100-continue')) return undefined;
  return new GatewayError('ExpectationFailed', `Expect ${quoted(expect)} is not supported; only 100-continue is`);
}
