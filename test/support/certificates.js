import { isIP } from 'node:net';

async function make(commonName, options) {
  // Every test file imports this one, and few need a certificate.
  const { generate } = await import('selfsigned');
  const made = await generate([{ name: 'commonName', value: commonName }], {
    keyType: 'ec',
    algorithm: 'sha256',
    ...options,
  });
  return { cert: made.cert, key: made.private };
}

/** A new certificate authority. With a `parent` it is an intermediate. `issue(names)` resolves to `{ cert, key }` for those DNS names and IPs. */
export async function authority(name = 'test CA', parent = undefined) {
  const extensions = [
    { name: 'basicConstraints', cA: true },
    { name: 'keyUsage', keyCertSign: true, digitalSignature: true },
  ];
  const ca = await make(name, { extensions, ca: parent });
  const issue = (names = ['localhost', '127.0.0.1'], options = {}) => {
    const altNames = names.map((host) => (isIP(host) ? { type: 7, ip: host } : { type: 2, value: host }));
    return make(names[0], { ca, extensions: [{ name: 'subjectAltName', altNames }], ...options });
  };
  return { ...ca, issue };
}
