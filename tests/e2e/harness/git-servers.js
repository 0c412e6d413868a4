// A real sshd and a real git-http-backend on loopback, which serve the repositories in one folder
// and want logins that only the site's user has.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import https from 'node:https';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { until } from './wait.js';

export const PASSWORD = 'k7-kept-outside';
const quietly = (program, ...args) => execFileSync(program, args, { stdio: 'pipe' });

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

export class GitServers {
  #children = [];
  #servers = [];
  hosts = new Set(); // as requests have named them

  constructor(site) {
    this.site = site;
    this.folder = site.folder('remotes');
    this.keys = site.folder('keys');
  }

  #spawn(program, args, options) {
    const child = spawn(program, args, options);
    this.#children.push(child);
    child.stdin?.on('error', () => {});
    return child;
  }

  // The user's key is in an ssh agent alone. Returns the start of a URL.
  async ssh() {
    const [host, user, config] = ['host', 'user', 'sshd_config'].map((n) => path.join(this.keys, n));
    for (const key of [host, user]) quietly('ssh-keygen', '-qt', 'ed25519', '-N', '', '-f', key);
    fs.writeFileSync(
      config,
      `HostKey ${host}\nAuthorizedKeysFile ${user}.pub\nStrictModes no\nUsePAM no\nPidFile none
       PasswordAuthentication no\nKbdInteractiveAuthentication no\nAcceptEnv GIT_PROTOCOL
       KexAlgorithms curve25519-sha256\nSetEnv HOME=${this.keys}\nPermitUserRC no\n`,
    );
    // Root's sshd does not start without this empty folder, which its service would make.
    if (process.getuid() === 0) fs.mkdirSync('/run/sshd', { recursive: true });
    const server = net.createServer({ pauseOnConnect: true }, (socket) => {
      this.#spawn('/usr/sbin/sshd', ['-ie', '-f', config], { stdio: [socket, socket, 'ignore'] });
      socket.destroy();
    });
    this.#servers.push(server);
    const port = await listen(server);

    const agent = (this.site.env.SSH_AUTH_SOCK = path.join(this.keys, 'agent'));
    this.#spawn('ssh-agent', ['-Da', agent], { stdio: 'ignore' });
    await until('the ssh agent listens', () => fs.existsSync(agent));
    execFileSync('ssh-add', ['-q', user], { env: this.site.env });
    fs.rmSync(user);
    const known = this.site.write(`${this.keys}/known`, `* ${fs.readFileSync(`${host}.pub`)}`);
    const settings = this.site.write(
      `${this.site.home}/.ssh/config`,
      `HostKeyAlias test\nUserKnownHostsFile ${known}\nIdentityFile none
       Host forge\nHostName 127.0.0.1\nPort ${port}\n`,
    );
    // ssh finds its home in the account database, and not by HOME.
    await this.outside(`git config --global core.sshCommand 'ssh -F ${settings}'`);
    return `ssh://${os.userInfo().username}@127.0.0.1:${port}${this.folder}`;
  }

  #serveHttp(request, response) {
    const { pathname, search } = new URL(request.url, 'https://host');
    this.hosts.add(request.headers.host);
    if (pathname.startsWith('/moved/'))
      return response.writeHead(301, { location: request.url.slice('/moved'.length) }).end();
    if (request.headers.authorization !== `Basic ${btoa(`ada:${PASSWORD}`)}`)
      return response.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();
    const env = {
      PATH: this.site.env.PATH,
      GIT_PROJECT_ROOT: this.folder,
      GIT_HTTP_EXPORT_ALL: '1',
      GIT_PROTOCOL: request.headers['git-protocol'] ?? '',
      REMOTE_USER: 'ada',
      REQUEST_METHOD: request.method,
      PATH_INFO: pathname,
      QUERY_STRING: search.slice(1),
      CONTENT_TYPE: request.headers['content-type'] ?? '',
      HTTP_CONTENT_ENCODING: request.headers['content-encoding'] ?? '',
    };
    const backend = this.#spawn('git', ['http-backend'], { env, stdio: ['pipe', 'pipe', 'ignore'] });
    const chunks = [];
    request.pipe(backend.stdin);
    backend.stdout.on('data', (chunk) => chunks.push(chunk));
    backend.stdout.on('end', () => {
      const all = Buffer.concat(chunks);
      const end = all.indexOf('\r\n\r\n');
      const lines = String(all.subarray(0, end)).split('\r\n');
      const { Status, ...headers } = Object.fromEntries(lines.map((line) => line.split(': ')));
      response.writeHead(parseInt(Status ?? '200'), headers).end(all.subarray(end + 4));
    });
  }

  // The user's password is with a credential helper. Returns the start of a URL.
  async https() {
    const [key, cert] = ['key.pem', 'cert.pem'].map((name) => path.join(this.keys, name));
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
                     -subj /CN=test -addext subjectAltName=IP:127.0.0.1`;
    quietly('openssl', ...request.split(/\s+/), '-keyout', key, '-out', cert);
    const server = https.createServer(
      { key: fs.readFileSync(key), cert: fs.readFileSync(cert) },
      (...exchange) => this.#serveHttp(...exchange),
    );
    this.#servers.push(server);
    const host = `127.0.0.1:${await listen(server)}`;
    this.site.write(`${this.site.home}/.git-credentials`, `https://ada:${PASSWORD}@${host}\n`);
    await this.outside(`git config --global credential.helper store
                        git config --global http.https://${host}.sslCAInfo ${cert}`);
    return `https://${host}`;
  }

  // What a script prints when the user runs it in the workspace. The servers keep answering.
  async outside(script) {
    const options = { cwd: this.site.workspace, env: { ...this.site.env, HOME: this.site.home } };
    return (await promisify(execFile)('sh', ['-ec', script], options)).stdout.trim();
  }

  close() {
    for (const server of this.#servers) server.close().closeAllConnections?.();
    for (const child of this.#children) child.kill();
  }
}
