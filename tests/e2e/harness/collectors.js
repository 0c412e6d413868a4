// Collectors of the audit log: a real rsyslog, and a mock that holds requests to OTLP's rules.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { text as readText } from 'node:stream/consumers';
import { REPOSITORY } from './paths.js';
import { json, serve } from './remote.js';
import { until } from './wait.js';

// A self-signed certificate: the paths {cert, key}.
export function certificate(site, name, address = '127.0.0.1') {
  const [cert, key] = ['pem', 'key'].map((end) => path.join(site.root, `${name}.${end}`));
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
    -subj /CN=${name} -addext subjectAltName=IP:${address}`.split(/\s+/);
  execFileSync('openssl', [...request, '-out', cert, '-keyout', key], { stdio: 'pipe' });
  return { cert, key };
}

export class Rsyslog {
  // An address of its own, so that nothing takes its port while it is down.
  address = `127.${randomInt(1, 255)}.${randomInt(256)}.${randomInt(1, 255)}`;
  port = 0;
  #child;

  // Its folder is outside the site, which would take it for a process left over from Postern.
  constructor(context) {
    this.folder = fs.mkdtempSync(path.join(os.tmpdir(), 'rsyslog-'));
    const remove = () => {
      this.#child?.kill('SIGKILL');
      fs.rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
    };
    // Unlike an `after` hook, this also runs when an earlier hook has failed.
    context.signal.addEventListener('abort', remove);
  }

  #file(name) {
    return path.join(this.folder, name);
  }

  #read(name) {
    return fs.existsSync(this.#file(name)) ? fs.readFileSync(this.#file(name), 'utf8') : '';
  }

  // With `tls` ({cert, key, ca}), it takes only clients that have a certificate from that CA.
  async start(tls = undefined) {
    const files = tls
      ? `defaultNetstreamDriverCAFile="${tls.ca}" defaultNetstreamDriverCertFile="${tls.cert}"
         defaultNetstreamDriverKeyFile="${tls.key}"`
      : '';
    const driver = tls
      ? 'streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="x509/certvalid"'
      : '';
    const config = `global(workDirectory="${this.folder}" net.enableDNS="off" ${files})
      module(load="imtcp" ${driver})
      template(name="parsed" type="string"
        string="%syslogfacility% %syslogseverity-text% %app-name% %msgid% %msg%\\n")
      ruleset(name="audit") { action(type="omfile" file="${this.#file('out')}" template="parsed") }
      input(type="imtcp" address="${this.address}" port="${this.port}" ruleset="audit"
        listenPortFileName="${this.#file('port')}")`;
    fs.writeFileSync(this.#file('conf'), config);
    // A kill may have cut its last line short.
    fs.writeFileSync(this.#file('out'), this.#read('out').replace(/(?<=^|\n)[^\n]+$/, ''));
    const args = ['-n', '-iNONE', '-f', this.#file('conf')];
    this.#child = spawn('/usr/sbin/rsyslogd', args, { stdio: 'ignore', env: {} });
    await once(this.#child, 'spawn');
    this.port ||= await until('rsyslog listens', () => Number(this.#read('port')));
    this.url = `${tls ? 'tls' : 'tcp'}://${this.address}:${this.port}`;
    return this;
  }

  // Its kernel still takes connections and bytes, which it never reads.
  freeze() {
    this.#child.kill('SIGSTOP');
  }

  async stop(signal) {
    if (this.#child?.kill(signal)) await once(this.#child, 'exit');
  }

  // What it has written, as it parsed it.
  messages() {
    const lines = this.#read('out').split('\n').slice(0, -1);
    return lines.map((line) => {
      const [, facility, severity, app, id, body] = line.match(/^(\S+) (\S+) (\S+) (\S+) (.*)$/s);
      return { facility, severity, app, id, body };
    });
  }

  bodies() {
    return this.messages().map(({ body }) => body);
  }
}

// The messages of opentelemetry-proto's ExportLogsServiceRequest, in OTLP's JSON encoding. Fields
// that Postern has no use for are left out, and so refused.
const string = (value) => typeof value === 'string';
const digits = (pattern) => (value) => string(value) && pattern.test(value);
const message = (fields) => (value) =>
  Object.entries(value).every(([key, member]) => {
    assert.ok(fields[key]?.(member), `OTLP has no ${key} of ${JSON.stringify(member)}`);
    return true;
  });
const some = (item) => (value) => value.length > 0 && value.every(item);
const anyValue = (value) =>
  Object.keys(value).length === 1 &&
  message({ stringValue: string, intValue: digits(/^-?\d{1,19}$/) })(value);
const attributes = (value) =>
  some(message({ key: string, value: anyValue }))(value) &&
  new Set(value.map(({ key }) => key)).size === value.length;
const logRecord = message({
  timeUnixNano: digits(/^\d{19}$/),
  observedTimeUnixNano: digits(/^\d{19}$/),
  severityNumber: (value) => Number.isInteger(value) && value >= 1 && value <= 24,
  severityText: string,
  traceId: digits(/^(?!0+$)[0-9a-f]{32}$/i),
  body: anyValue,
  attributes,
});
const scopeLogs = message({ scope: message({ name: string }), logRecords: some(logRecord) });
const resourceLogs = message({ resource: message({ attributes }), scopeLogs: some(scopeLogs) });
const exportRequest = message({ resourceLogs: some(resourceLogs) });

export const attributesOf = (holder) =>
  Object.fromEntries(holder.attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

export class Otlp {
  // Each is {url, headers, bytes, time, resource, records}.
  requests = [];
  accepted = [];
  // Gets the response and the request, and returns true if the request is not accepted.
  refuse = () => false;

  static async start(context, tls = undefined) {
    const otlp = new Otlp();
    otlp.url = (await serve(context, (...both) => otlp.#take(...both), tls)).unref().origin;
    return otlp;
  }

  async #take(incoming, response) {
    const { method, url, headers } = incoming;
    const body = await readText(incoming).catch(() => null);
    if (body === null) return;
    assert.deepEqual([method, headers['content-type']], ['POST', 'application/json']);
    assert.ok(exportRequest(JSON.parse(body)));
    const [{ resource, scopeLogs: scopes }] = JSON.parse(body).resourceLogs;
    const records = scopes.flatMap((scope) => scope.logRecords);
    const request = { url, headers, bytes: body.length, time: Date.now(), resource, records };
    this.requests.push(request);
    if (this.refuse(response, request)) return;
    this.accepted.push(...records);
    json(response, {});
  }

  bodies() {
    return this.accepted.map(({ body }) => body.stringValue);
  }
}

// Puts together what a collector got, as docs/guides/audit-forwarding.md tells: {lines, checkpoints}.
// `lines` maps each seq to its record, in the order of arrival.
export function assemble(bodies) {
  const [lines, begun, checkpoints] = [new Map(), new Map(), []];
  for (const body of bodies) {
    const { seq, part, ...rest } = JSON.parse(body);
    if (rest.event === 'checkpoint') {
      checkpoints.push(rest);
    } else if (!seq) {
      assert.equal(rest.event, 'refusal');
    } else if (!part) {
      lines.set(seq, body);
    } else {
      const line = (part.offset ? begun.get(seq) : '') + part.text;
      assert.equal(Buffer.byteLength(line), part.offset + Buffer.byteLength(part.text));
      (Buffer.byteLength(line) === part.of ? lines : begun).set(seq, line);
    }
  }
  return { lines, checkpoints };
}

const RECIPE = path.join(REPOSITORY, 'supervisor/dist/fleet');
const POSTGRESQL = '/usr/lib/postgresql';
const NOBODY = 65534;

async function freePort(address) {
  const server = net.createServer().listen(0, address);
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

// The shipped recipe: Debian's rsyslog into Debian's PostgreSQL, on an address of their own.
export class FleetCollector {
  address = `127.${randomInt(1, 255)}.${randomInt(256)}.${randomInt(1, 255)}`;
  #children = [];
  #bin = path.join(POSTGRESQL, `${Math.max(...fs.readdirSync(POSTGRESQL).map(Number))}`, 'bin');

  constructor(context) {
    this.root = fs.mkdtempSync(path.join(os.tmpdir(), 'collector-'));
    fs.chmodSync(this.root, 0o755);
    context.signal.addEventListener('abort', () => this.#close());
  }

  async #close() {
    const ends = this.#children.filter(([child, signal]) => child.kill(signal)).map(([child]) => once(child, 'exit'));
    await Promise.all(ends);
    fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 3 });
  }

  // What psql prints, given these arguments.
  psql(...args) {
    const server = ['-X', '-vON_ERROR_STOP=1', '-h', this.address, '-p', `${this.port}`, '-U', 'postgres', '-d', 'postern'];
    const options = { encoding: 'utf8', stdio: 'pipe', env: { PGCLIENTENCODING: 'UTF8' }, maxBuffer: 1 << 28 };
    return execFileSync(path.join(this.#bin, 'psql'), [...server, ...args], options);
  }

  rows(query) {
    return JSON.parse(this.psql('-Atc', `SELECT coalesce(json_agg(q), '[]') FROM (${query}) q`));
  }

  // The rows of each of the shipped queries.
  answers() {
    const text = fs.readFileSync(path.join(RECIPE, 'queries.sql'), 'utf8');
    return text.split(';').slice(0, -1).map((query) => this.rows(query));
  }

  async #startDatabase() {
    const data = path.join(this.root, 'data');
    // PostgreSQL refuses to run as root.
    const as = { env: {}, cwd: '/', stdio: 'ignore', ...(process.getuid() === 0 && { uid: NOBODY, gid: NOBODY }) };
    fs.mkdirSync(data, 0o700);
    if (as.uid) fs.chownSync(data, NOBODY, NOBODY);
    execFileSync(path.join(this.#bin, 'initdb'), ['-D', data, '-Upostgres', '-Atrust', '-EUTF8', '--no-sync'], as);
    this.port = await freePort(this.address);
    const settings = ['-h', this.address, '-p', `${this.port}`, '-k', '', '-F', '-cshared_buffers=16MB', '-cjit=off'];
    this.#children.push([spawn(path.join(this.#bin, 'postgres'), ['-D', data, ...settings], as), 'SIGQUIT']);
    await until('PostgreSQL is ready', () => {
      const lock = path.join(data, 'postmaster.pid');
      return fs.existsSync(lock) && /^ready/m.test(fs.readFileSync(lock, 'utf8'));
    });
    this.psql('-d', 'postgres', '-c', 'CREATE DATABASE postern');
    this.psql('-f', path.join(RECIPE, 'schema.sql'));
  }

  // Returns the collector's entry for a machine's config.
  async start() {
    await this.#startDatabase();
    const [server, client] = [certificate(this, 'cert', this.address), certificate(this, 'ca')];
    fs.copyFileSync(server.key, path.join(this.root, 'key.pem'));
    const [config, portFile] = ['rsyslog.conf', 'port'].map((name) => path.join(this.root, name));
    const shipped = fs.readFileSync(path.join(RECIPE, 'rsyslog.conf'), 'utf8');
    fs.writeFileSync(
      config,
      `global(workDirectory="${this.root}" net.enableDNS="off")\n${shipped}`
        .replaceAll('/etc/postern-collector', this.root)
        .replace('server="127.0.0.1" port="5432"', `server="${this.address}" port="${this.port}"`)
        .replace('port="6514"', `address="${this.address}" port="0" listenPortFileName="${portFile}"`),
    );
    assert.doesNotMatch(fs.readFileSync(config, 'utf8'), /port="(5432|6514)"/);
    this.#children.push([spawn('/usr/sbin/rsyslogd', ['-n', '-iNONE', '-f', config], { stdio: 'ignore', env: {} }), 'SIGKILL']);
    const port = await until('rsyslog listens', () => fs.existsSync(portFile) && Number(fs.readFileSync(portFile, 'utf8')));
    return { url: `tls://${this.address}:${port}`, tls: { ca: server.cert, ...client }, settle: 0.1 };
  }
}
