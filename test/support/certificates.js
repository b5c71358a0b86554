// X.509 certificates (RFC 5280), written out here: a library for them takes a quarter of a second to load in each of
// some fifty test files, and twenty times as long to make one.
import { generateKeyPairSync, randomBytes, sign } from 'node:crypto';
import { isIPv4 } from 'node:net';

const YEAR_MS = 365 * 86_400_000;
const hex = (text) => Buffer.from(text, 'hex');

/** A value in DER: its tag, its length and its content. */
function der(tag, ...parts) {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = content;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([tag, ...size]), content]);
}

const sequence = (...parts) => der(0x30, ...parts);
const integer = (...parts) => der(0x02, ...parts);
const bits = (unused, bytes) => der(0x03, [unused], bytes);
const oid = (encoded) => der(0x06, hex(encoded));
const utcTime = (date) => der(0x17, `${date.toISOString().slice(2, 19).replace(/\D/g, '')}Z`);
const commonName = (name) => sequence(der(0x31, sequence(oid('550403'), der(0x0c, name))));
const extension = (id, value) => sequence(oid(id), der(0x04, value));
const altName = (host) => (isIPv4(host) ? der(0x87, host.split('.').map(Number)) : der(0x82, host));

const VERSION_3 = der(0xa0, integer([2]));
const ECDSA_WITH_SHA256 = sequence(oid('2a8648ce3d040302'));
const IS_CA = extension('551d13', sequence(der(0x01, [0xff])));
const MAY_SIGN_CERTIFICATES = extension('551d0f', bits(2, [0b1000_0100]));
const subjectAltNames = (hosts) => extension('551d11', sequence(...hosts.map(altName)));

/** Without an `issuer`, it signs itself. */
function make(name, issuer, extensions, dates = {}) {
  const { notBeforeDate = new Date(), notAfterDate = new Date(+notBeforeDate + YEAR_MS) } = dates;
  const { publicKey, privateKey: key } = generateKeyPairSync('ec', {
    namedCurve: 'P-256',
    publicKeyEncoding: { type: 'spki', format: 'der' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  });
  const signer = issuer ?? { commonName: name, key };
  const signed = sequence(
    VERSION_3,
    integer([1], randomBytes(8)),
    ECDSA_WITH_SHA256,
    commonName(signer.commonName),
    sequence(utcTime(notBeforeDate), utcTime(notAfterDate)),
    commonName(name),
    publicKey,
    der(0xa3, sequence(...extensions)),
  );
  const whole = sequence(signed, ECDSA_WITH_SHA256, bits(0, sign('sha256', signed, signer.key)));
  const lines = whole.toString('base64').match(/.{1,64}/g);
  return { cert: ['-----BEGIN CERTIFICATE-----', ...lines, '-----END CERTIFICATE-----'].join('\n'), key };
}

/**
 * A new certificate authority. With a `parent` it is an intermediate. `issue(names, dates)` resolves to `{ cert, key }`
 * for those DNS names and IPv4 addresses.
 */
export async function authority(name = 'test CA', parent = undefined) {
  const ca = { ...make(name, parent, [IS_CA, MAY_SIGN_CERTIFICATES]), commonName: name };
  const issue = async (names = ['localhost', '127.0.0.1'], dates = undefined) =>
    make(names[0], ca, [subjectAltNames(names)], dates);
  return { ...ca, issue };
}
