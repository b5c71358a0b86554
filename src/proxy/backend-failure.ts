import { codeOf, isOutOfDescriptors, messageOf } from '../base/errors.js';
import { ApiServerError } from '../model/cluster-link.js';
import { GatewayError } from '../model/errors.js';
import { SOURCE_RULES, type SourceName } from '../model/source.js';
import type { Fault } from '../model/transport.js';
import type { Endpoint } from '../table/endpoint.js';

const UNROUTABLE = ['ETIMEDOUT', 'EHOSTUNREACH', 'ENETUNREACH'];
const UNTRUSTED_CERTIFICATE = /SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)|CERT_UNTRUSTED/;
/** OpenSSL's other reasons to refuse a certificate. */
const BAD_CERTIFICATE = /^(?:CERT_|INVALID_(?:CA|PURPOSE)|PATH_LENGTH)/;

function fixFor(fault: Fault, cause: Error, source: SourceName, forwarded: boolean): string {
  const code = codeOf(cause);
  if (isOutOfDescriptors(cause)) return 'the gateway is out of file descriptors; raise its limit (ulimit -n)';
  if (fault === 'refusedTooLate') return 'it was not acted on, and is safe to send again';
  if (code === 'ECONNREFUSED' && forwarded)
    return 'is the app running, and listening on localhost in its pod, where port-forward dials?';
  if (code === 'ECONNREFUSED' || code === 'ENOENT') return 'is the backend running, and listening on that address?';
  if (UNROUTABLE.includes(code) && fault === 'unsent' && !forwarded) return SOURCE_RULES[source].noRouteHint;
  if (UNTRUSTED_CERTIFICATE.test(code))
    return "name the certificate's CA in the setting tls-ca-file, or set tls-skip-verify";
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID')
    return 'set tls-server-name to a name that the certificate has, or set tls-skip-verify';
  if (BAD_CERTIFICATE.test(code))
    return 'give the backend a valid certificate from a CA in the setting tls-ca-file, or set tls-skip-verify';
  if (/CERTIFICATE_REQUIRED/.test(code))
    return 'the backend wants a client certificate; set tls-cert-file and tls-key-file';
  if (/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/.test(code))
    return 'the backend does not speak TLS on this port; use http';
  return '';
}

/** What went wrong at an endpoint, and what to do about it. */
export function describeFailure(fault: Fault, cause: Error, { address, spec }: Endpoint, source: SourceName): string {
  if (cause instanceof ApiServerError && cause.concernsAllPods) return cause.message;
  // OpenSSL's messages are a line of source positions around this.
  const { reason, library } = cause as { reason?: string; library?: string };
  const detail = library && reason ? `TLS: ${reason}` : messageOf(cause);
  const what = {
    unsent: `could not connect to ${address}: ${codeOf(cause) === 'ECONNREFUSED' ? 'connection refused' : detail}`,
    refused: `${address} did not take the request: ${detail}`,
    recycled: `${address} did not take the request: ${detail}`,
    refusedTooLate: `${address} did not take the request: ${detail}`,
    unanswered: `${address} closed the connection before it answered: ${detail}`,
    timeout: `${address} gave ${detail}`,
    reply: `${address} sent a broken reply: ${detail}`,
  }[fault];
  const fix = fixFor(fault, cause, source, spec.via !== undefined);
  return fix ? `${what}; ${fix}` : what;
}

export function unreachable(description: string, timedOut = false): GatewayError {
  return new GatewayError(timedOut ? 'Timeout' : 'ServiceUnavailable', `error trying to reach service: ${description}`);
}
