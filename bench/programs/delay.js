// A TCP relay that adds a round trip's time: node delay.js PORT HOST:PORT MILLISECONDS
import net from 'node:net';

const [port, target, roundTripMs] = process.argv.slice(2);
const later = (act) => setTimeout(act, roundTripMs / 2);

function relay(from, to) {
  from.on('data', (data) => later(() => to.write(data)));
  from.on('error', () => {}).on('close', () => later(() => to.destroy()));
}

net
  .createServer({ noDelay: true }, (client) => {
    const [host, targetPort] = target.split(':');
    const server = net.connect({ host, port: Number(targetPort), noDelay: true });
    relay(client, server);
    relay(server, client);
  })
  .listen(Number(port), '127.0.0.1');
