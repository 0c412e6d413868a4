// A running connector follows the system's files for DNS and TLS, however they are replaced.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import tls from 'node:tls';
import { certificate } from '../harness/credentials.js';
import { BUILD, assert, assertOk, scenario, text, until } from '../harness/index.js';
import { mounting, mountsMissing } from '../harness/mounts.js';
import { Network } from '../harness/network.js';
import { Remote } from '../harness/remote.js';

const NEEDS_NAMESPACES = { skip: mountsMissing() || Network.missing() };
const CAS = 'ssl/certs/ca-certificates.crt';

// A small /etc of the site's own, which the test changes from outside.
function ownEtc(site) {
  const etc = site.folder('etc');
  fs.chmodSync(site.root, 0o755);
  site.folder('etc/ssl/certs');
  for (const name of ['passwd', 'group', 'ld.so.cache']) fs.copyFileSync(`/etc/${name}`, `${etc}/${name}`);
  return { etc, through: mounting(`mount --bind ${etc} /etc`) };
}

let serial = 0;
function renameOver(file, make) {
  make(`${file}.new`);
  fs.renameSync(`${file}.new`, file);
}

// Each gives `file` new content, and they run in this order.
const REPLACEMENTS = {
  'a new file': (site, file, content) => fs.writeFileSync(file, content),
  'a rename': (site, file, content) => renameOver(file, (made) => fs.writeFileSync(made, content)),
  'a link in its place': (site, file, content) =>
    renameOver(file, (made) => fs.symlinkSync(site.write(`../run/${serial++}/file`, content), made)),
  "a rename over the link's target": (site, file, content) =>
    REPLACEMENTS['a rename'](site, fs.realpathSync(file), content),
  "the link's new target": (...all) => REPLACEMENTS['a link in its place'](...all),
};

// A name server that knows one name, as 127.0.0.1.
function answerFor(socket, name) {
  socket.on('message', (query, peer) => {
    const end = query.indexOf(0, 12) + 5;
    const known = query.includes(name.split('.')[0]);
    const address = known && query.readUInt16BE(end - 4) === 1;
    const header = [query[0], query[1], 0x81, known ? 0x80 : 0x83, 0, 1, 0, Number(address), 0, 0, 0, 0];
    const answer = address ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1] : [];
    socket.send(Buffer.from([...header, ...query.subarray(12, end), ...answer]), peer.port, peer.address);
  });
}

// Each gives the text with which the file leads to this name, and to no earlier one.
const SOURCES = {
  hosts: (network, name) => `127.0.0.1 ${name}\n`,
  'resolv.conf': async (network, name, step) => {
    answerFor(await network.bindUdp(`127.0.1.${step + 1}`, 53), name);
    return `nameserver 127.0.1.${step + 1}\n`;
  },
};

for (const [file, source] of Object.entries(SOURCES))
  scenario(`names resolve after each change of ${file}`, async (site, context) => {
    const network = await new Network().open();
    context.after(() => network.close());
    const port = await network.serve(http.createServer((_, response) => response.end('reached')));
    const { etc, through } = ownEtc(site);
    const ways = Object.entries(REPLACEMENTS);
    site.fullMode();
    site.configure({ commands: { sandbox: { network: [`*.vpn.test:${port}`, `127.0.0.1:${port}`] } } });
    // One command has one connector. It first asks for a name that nothing knows yet.
    site.write('ask.sh', `for step in none ${ways.map((_, step) => step).join(' ')}; do
      until [ -e go-$step ]; do sleep 0.02; done
      curl -sS http://step$step.vpn.test:${port} >answer 2>&1; mv answer answer-$step
    done`);
    const running = site.ok(['exec', '--', 'sh ask.sh'], { through: [...network.through, ...through] });
    const ask = async (step) => {
      site.write(`go-${step}`, '');
      await until('it has asked', () => site.exists(`answer-${step}`));
      return site.read(`answer-${step}`);
    };
    assert.match(await ask('none'), /resolve/);
    const answers = {};
    for (const [step, [way, replace]] of ways.entries()) {
      replace(site, `${etc}/${file}`, await source(network, `step${step}.vpn.test`, step));
      answers[way] = await ask(step);
    }
    await running;
    assert.deepEqual(answers, Object.fromEntries(ways.map(([way]) => [way, 'reached'])));
  }, NEEDS_NAMESPACES);

// A new CA's certificate, and a server's that it has signed.
function authority(site, name = `ca${serial++}`) {
  const ca = certificate(site.folder('pki'), name, `/CN=${name}`);
  return { ca: ca.cert, server: certificate(site.folder('pki'), `${name}-server`, '/CN=server', ca) };
}

for (const variable of [undefined, 'SSL_CERT_FILE'])
  scenario(`a remote server is verified against the CAs now in ${variable ?? "the system's bundle"}`, async (site, context) => {
    const { etc, through } = ownEtc(site);
    const bundle = variable ? (site.env[variable] = `${site.folder('own')}/cas.pem`) : `${etc}/${CAS}`;
    const first = authority(site);
    fs.writeFileSync(bundle, first.ca);
    const remote = await Remote.add(site, context, 'r', { tls: first.server, modern: true });
    remote.gate = ({ response }) => void response.setHeader('connection', 'close');
    const agent = await site.agent({ through });
    assertOk(await agent.call('r__read'));
    const connectors = await site.pids('connector');

    for (const [way, replace] of Object.entries(REPLACEMENTS)) {
      const last = authority(site);
      replace(site, bundle, last.ca);
      remote.server.setSecureContext(last.server);
      const result = await agent.call('r__read');
      assert.ok(!result.isError, `${way}: ${text(result)}`);
    }
    fs.truncateSync(bundle);
    assertOk(await agent.call('r__read'));
    assert.deepEqual(await site.pids('connector'), connectors);
    remote.server.setSecureContext(first.server);
    assert.match(text(await agent.call('r__read')), /certificate/);
  }, NEEDS_NAMESPACES);

scenario('a syslog collector is trusted once its CA is in the bundle', async (site, context) => {
  const { ca, server } = authority(site);
  let [refusals, received] = [0, ''];
  const collector = tls.createServer(server, (socket) => socket.on('error', () => {}).on('data', (bytes) => (received += bytes)));
  collector.on('tlsClientError', () => refusals++);
  await once(collector.listen(0, '127.0.0.1'), 'listening');
  context.after(() => collector.close());
  site.env.SSL_CERT_FILE = site.write('../cas.pem', authority(site).ca);
  fs.chmodSync(site.root, 0o755);
  site.configure({ audit: { forward: { siem: { url: `tls://127.0.0.1:${collector.address().port}` } } } });
  await site.serve();
  await until('it is refused', () => refusals);
  assert.equal(received, '');
  REPLACEMENTS['a rename'](site, site.env.SSL_CERT_FILE, ca);
  await until('records arrive', () => received.includes('"event"'));
});

// Whether the fixture connector-NAME succeeds in `attempt`.
function probe(site, through, name, mode, attempt) {
  const words = [path.join(BUILD, `tests/connector-${name}`), mode, ...attempt.split(' '), site.workspace];
  const { stdout, stderr } = spawnSync(through[0], [...through.slice(1), ...words], { encoding: 'utf8' });
  assert.match(stdout, /allowed|refused/, stderr);
  return stdout.includes('allowed');
}

scenario('a connector reads nothing else in /etc, by any name', (site) => {
  const { etc, through } = ownEtc(site);
  site.write(`${etc}/hosts`, '');
  site.write(`${etc}/hosts.secret`, 'secret');
  site.write(`${etc}/ssl/private/key.pem`, 'secret', 0o600);
  site.link(`${etc}/ssl/certs/key.pem`, '../private/key.pem');
  site.link(`${etc}/ssl/certs/up`, '../..');
  site.link(`${etc}/ssl/certs/ca.pem`, site.write('../elsewhere/ca.pem', 'public'));
  const attempts = [
    ...['hosts', 'ssl/certs/ca.pem', 'hosts.secret', 'passwd', '.', 'ssl/certs', 'ssl/private/key.pem',
      'ssl/certs/key.pem', 'ssl/certs/../../passwd', 'ssl/certs/up/passwd'].map((name) => `read /etc/${name}`),
    'write /etc/hosts',
  ];
  const allowed = (mode) => attempts.filter((attempt) => probe(site, through, 'confined', mode, attempt));
  assert.deepEqual(allowed('free'), attempts);
  assert.deepEqual(allowed('confined'), ['read /etc/hosts', 'read /etc/ssl/certs/ca.pem']);
}, NEEDS_NAMESPACES);

scenario('without an opener, as on other architectures, a connector reads the same files and no others', (site) => {
  const { etc, through } = ownEtc(site);
  for (const name of ['hosts', CAS, 'hosts.secret']) site.write(`${etc}/${name}`, '');
  const attempts = ['read /etc/hosts', `read /etc/${CAS}`, 'read /etc/hosts.secret', 'write /etc/hosts'];
  const allowed = (mode) => attempts.filter((attempt) => probe(site, through, 'no-registers', mode, attempt));
  assert.deepEqual(allowed('free'), attempts);
  assert.deepEqual(allowed('confined'), attempts.slice(0, 2));
}, NEEDS_NAMESPACES);
