import { once } from 'node:events';
import net from 'node:net';

// A socket for a probe to aim at, until the test ends: at `path`, or on a port of loopback.
export async function listener(context, path) {
  const server = net.createServer((socket) => socket.destroy());
  const counts = { connections: 0 };
  server.on('connection', () => counts.connections++);
  await once(server.listen(path ? { path } : { host: '127.0.0.1', port: 0 }), 'listening');
  context.after(() => server.close());
  return Object.assign(counts, { path, port: server.address().port });
}
