// The way to the review model: TLS, proxies, the key, and its bounds.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import https from 'node:https';
import {
  MODEL_KEY,
  SAFE,
  assert,
  assertAsked,
  assertOk,
  listener,
  scenario,
  until,
} from '../harness/index.js';

async function review(site, env) {
  const { stdout } = await site.run(['review', '--json', 'make'], { env });
  return JSON.parse(stdout).review;
}

scenario('TLS is verified, and a private CA can be named', async (site, context) => {
  const model = await site.model();
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1
    -subj /CN=model -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem`;
  execFileSync('openssl', request.split(/\s+/), { cwd: site.root, stdio: 'pipe' });
  const pair = { key: site.read('../key.pem'), cert: site.read('../cert.pem') };
  const server = https.createServer(pair, (...both) => model.server.emit('request', ...both));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.after(() => server.close().closeAllConnections());
  site.configure({ review: { baseUrl: `https://127.0.0.1:${server.address().port}/v1` } });

  model.script(SAFE);
  assert.match((await review(site)).reason, /certificate/);
  assert.equal(model.requests.length, 0);
  // Under root the connector is another user, and cannot enter the scratch folder.
  const file = site.write(`${site.root}.pem`, pair.cert);
  context.after(() => fs.rmSync(file));
  assert.equal((await review(site, { SSL_CERT_FILE: file })).verdict, 'safe');
  fs.writeFileSync(file, 'no certificate');
  const { reason } = await review(site, { SSL_CERT_FILE: file, NO_PROXY: '127.0.0.1' });
  assert.ok(reason.includes(`cannot read the CA certificates in ${file}`), reason);
});

scenario('a model on loopback is not reached through a proxy', async (site, context) => {
  const model = await site.model();
  const proxy = await listener(context);
  model.script(SAFE);
  const { verdict } = await review(site, { http_proxy: `http://127.0.0.1:${proxy.port}` });
  assert.deepEqual([verdict, proxy.connections], ['safe', 0]);
});

scenario('a key that the server quotes goes no further', async (site) => {
  const model = await site.model();
  const body = JSON.stringify({ error: { message: `wrong key ${MODEL_KEY}` } });
  model.script((response) => void response.writeHead(401).end(body));
  assert.match((await review(site)).reason, /401: wrong key \[redacted\]/);
});

scenario('an answer may have 1 MiB, and no more', async (site) => {
  const model = await site.model();
  const sized = (bytes) => (response) => void response.end(model.envelope(SAFE).padEnd(bytes));
  model.script(sized(1024 * 1024), sized(1024 * 1024 + 1));
  assert.equal((await review(site)).verdict, 'safe');
  assert.match((await review(site)).reason, /longer than 1048576 bytes/);
});

scenario('64 reviews go on at once, and one more goes to a person', async (site) => {
  const model = await site.model();
  const agent = await site.agent();
  const held = [];
  model.script(...Array(64).fill((response) => void held.push(response)), SAFE);
  const results = Array.from({ length: 64 }, (_, index) => agent.command(`touch ${index}`));
  await model.asked(64);
  assertAsked(await agent.command('touch past'), /64 other reviews/);
  for (const response of held) response.writeHead(402).end();
  for (const result of await Promise.all(results)) assertAsked(result, /402/);
  assertOk(await agent.command('touch later'));
});

scenario('a connector that dies leaves its review to a person, and is replaced', async (site) => {
  const model = await site.model();
  const agent = await site.agent();
  model.script(() => {}, SAFE);
  const result = agent.command('touch first');
  await model.asked();
  process.kill((await site.pids('connector'))[0], 'SIGKILL');
  assertAsked(await result, /connector stopped/);
  await until('the supervisor knows it too', async () => !(await site.pids('connector')).length);
  assertOk(await agent.command('touch second'));
});
