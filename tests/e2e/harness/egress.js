// Scenarios for a sandbox's ways out. Every peer is a mock on loopback.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import net from 'node:net';
import { text } from 'node:stream/consumers';
import { scenario } from './index.js';
import { serve } from './remote.js';

const skip =
  spawnSync('unshare', ['-Urm', 'true']).status !== 0 && 'this machine refuses user namespaces';

// Runs commands in `full` mode. `body` also gets `run(script, options)`, which gives the output.
export function networked(name, body, options = {}) {
  scenario(
    name,
    (site, context) => {
      site.fullMode();
      const run = async (script, options) => {
        site.write('script.sh', script);
        return (await site.run(['exec', '--', 'sh script.sh'], options)).output;
      };
      return body(site, context, run);
    },
    { ...options, skip: skip || options.skip },
  );
}

// A web server that answers `word`, and keeps its `requests`.
export async function web(context, word, tls = undefined) {
  const requests = [];
  const handler = async (request, response) => {
    requests.push({ url: request.url, headers: request.headers, body: await text(request) });
    response.end(`${word}\n`);
  };
  const server = await serve(context, handler, tls);
  return Object.assign(server, { requests, port: server.address().port });
}

// A certificate for `name` that is its own CA: {file, cert, key}.
export function selfSigned(site, name) {
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1
    -subj /CN=${name} -addext subjectAltName=DNS:${name} -keyout ca.key -out ca.pem`;
  const cwd = site.folder(name);
  execFileSync('openssl', request.split(/\s+/), { cwd, stdio: 'pipe' });
  const [cert, key] = ['ca.pem', 'ca.key'].map((file) => fs.readFileSync(`${cwd}/${file}`));
  return { file: `${cwd}/ca.pem`, cert, key };
}

// The user's own proxy. It answers plain requests itself, and leads each tunnel to `port`.
export async function outerProxy(site, context, port) {
  const proxy = await web(context, 'from the proxy');
  proxy.tunnels = [];
  proxy.on('connect', ({ url, headers }, socket) => {
    const onward = net.connect(port, '127.0.0.1').on('error', () => {});
    proxy.tunnels.push([url, headers['proxy-authorization']]);
    socket.on('error', () => {}).write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(onward).pipe(socket);
  });
  site.env.HTTPS_PROXY = site.env.HTTP_PROXY = `http://ada:pass%40word@127.0.0.1:${proxy.port}`;
  proxy.login = `Basic ${btoa('ada:pass@word')}`;
  return proxy;
}

// Options with which Postern starts in a mount namespace where these names lead to loopback.
export function resolving(site, ...names) {
  const hosts = site.write('../hosts', `127.0.0.1 localhost ${names.join(' ')}\n`);
  const own = process.getuid() === 0 ? [] : ['--map-current-user', '--keep-caps'];
  const script = `mount --bind ${hosts} /etc/hosts && exec setpriv --ambient-caps=-all "$@"`;
  return { through: ['unshare', '--mount', ...own, 'sh', '-c', script, 'sh'] };
}

// "ACTION WAY HOST:PORT" for each `egress` record.
export async function decisions(site) {
  const records = await site.audit('egress');
  return records.map(({ action, way, host, port }) => `${action} ${way} ${host}:${port}`);
}
