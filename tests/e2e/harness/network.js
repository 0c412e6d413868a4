// A network namespace that has only loopback, so that nothing a real agent tries can leave it.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';

const ROOT = process.getuid() === 0;
const UNSHARE = ROOT ? ['--net'] : ['--user', '--map-current-user', '--keep-caps', '--net'];
const ENTER = ROOT ? ['--net'] : ['--user', '--preserve-credentials', '--net'];

// SIOCSIFFLAGS with IFF_UP, then the rest of the arguments.
const RAISE_LOOPBACK = `import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))
os.execv(sys.argv[1], sys.argv[1:])`;

// Stays inside, and hands out a listener for each message, or a UDP socket for one with a port.
const KEEPER = `process.on('message', (place) => {
  if (place.port) {
    const socket = require('node:dgram').createSocket('udp4');
    return socket.bind(place, () => process.send('socket', socket, () => socket.close()));
  }
  const server = require('node:net').createServer().listen(0, '127.0.0.1', () =>
    process.send('listener', server, () => server.close()));
}).on('disconnect', () => process.exit()).send('ready')`;

export class Network {
  #keeper;
  #listeners = [];

  // False, or the reason to skip a test that needs one.
  static missing() {
    const made = spawnSync('unshare', [...UNSHARE, 'true']).status === 0;
    return !made && 'this account cannot make a network namespace';
  }

  async open() {
    const inside = ['python3', '-c', RAISE_LOOPBACK, process.execPath, '-e', KEEPER];
    this.#keeper = spawn('unshare', [...UNSHARE, ...inside], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    await once(this.#keeper, 'message');
    // Runs the rest of its arguments inside. Site's commands take it as `through`.
    this.through = ['nsenter', `--target=${this.#keeper.pid}`, ...ENTER];
    return this;
  }

  // Makes a server of this process answer on a port inside, and returns that port.
  async serve(server) {
    this.#keeper.send('listen');
    const [, listener] = await once(this.#keeper, 'message');
    listener.on('connection', (socket) => server.emit('connection', socket.unref()));
    this.#listeners.push(listener);
    return listener.address().port;
  }

  // A UDP socket that is bound inside.
  async bindUdp(address, port) {
    this.#keeper.send({ address, port });
    const [, socket] = await once(this.#keeper, 'message');
    this.#listeners.push(socket);
    return socket;
  }

  close() {
    for (const listener of this.#listeners) listener.close();
    this.#keeper.disconnect();
  }
}
