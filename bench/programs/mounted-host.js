// The fault run's server with a gateway inside, on a Unix socket: node mounted-host.js SOCKET OPTIONS, which are JSON.
import { createServer } from 'node:http';
import { createGateway } from 'slashgate';

const [path, options] = process.argv.slice(2);
const write = (level) => (fields, msg) => console.error(JSON.stringify({ level, msg, err: fields.err?.stack }));
const logger = { info() {}, warn() {}, error: write('error') };
const gateway = await createGateway({ ...JSON.parse(options), logger });
createServer(gateway.handle).on('upgrade', gateway.upgrade).listen(path);
