// Starting servers, finding their era, and sharing them between calls.
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { FIXTURES, assert, assertOk, names, scenario, text, until } from '../harness/index.js';

scenario('a banner on stdout is logged, and never reaches the agent', async (site) => {
  site.fixture('fx', { banner: true });
  const agent = await site.agent();
  for (const n of [1, 2]) assert.equal(text(await agent.call('fx__read', { n })), `{"n":${n}}`);
  assert.ok(agent.messages.every(({ raw }) => !raw.includes('banner')));
  await until('the banner is logged', () => site.log().includes('Fixture banner'));
  assert.deepEqual(await site.statuses(), ['ok', 'ok']);
});

for (const discover of [-32601, -32602, 'exit', 'silence']) {
  scenario(`a server that takes server/discover with ${discover} is initialized`, async (site) => {
    const server = site.fixture('fx', { discover });
    assertOk(await (await site.agent()).call('fx__read'));
    assert.equal(server.received('server/discover').length, 1);
    assert.deepEqual(await site.statuses(), ['ok']);
    if (typeof discover === 'number') return;

    await site.ok(['stop']);
    assertOk(await (await site.agent()).call('fx__read'));
    assert.equal(server.received('server/discover').length, 1, 'a costly probe is not repeated');
  });
}

scenario('a newer-era server that starts slowly is not taken for an older one', async (site) => {
  const server = site.fixture('fx', { era: 'modern', startGate: 'go' });
  const agent = await site.agent({ list: false });
  const listing = agent.tools();
  await until('it is launched', () => server.starts().length);
  setTimeout(() => server.open('go'), 2500); // past the probe's patience
  assert.ok(names(await listing).includes('fx__read'));
  assertOk(await agent.call('fx__read'));
  assert.deepEqual(await site.statuses(), ['ok']);
});

for (const era of ['legacy', 'modern']) {
  scenario(`a ${era} server starts in the workspace, and is told its roots`, async (site) => {
    const server = site.fixture('fx', { era });
    const agent = await site.agent();
    const roots = JSON.parse(text(assertOk(await agent.call('fx__read', { do: 'roots' }))));
    const [first, ...granted] = roots.map((root) => root.uri);
    const uri = (folder) => pathToFileURL(folder).href;
    assert.equal(first, uri(site.workspace));
    assert.deepEqual(granted.sort(), [uri(FIXTURES), uri(server.folder)].sort());
    assert.equal(server.starts()[0].cwd, site.workspace);
    assert.deepEqual(await site.statuses(), ['ok']);
  });
}

scenario("a server's ping is answered, and a request for sampling is refused", async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  const ask = async (method) =>
    JSON.parse(text(await agent.call('fx__read', { do: 'ask', method })));
  assert.deepEqual((await ask('ping')).result, {});
  assert.equal((await ask('sampling/createMessage')).error.code, -32601);
});

scenario('many calls are in flight at once, and slow ones delay no other', async (site) => {
  const slow = site.fixture('slow');
  site.fixture('quick');
  const agent = await site.agent();
  const waiting = Array.from({ length: 64 }, (_, n) => agent.call('slow__read', { gate: 'go', n }));
  await slow.got('tools/call', 64);
  assertOk(await agent.call('quick__read'));
  assertOk(await agent.call('slow__read'));
  slow.open('go');
  for (const [n, result] of (await Promise.all(waiting)).entries())
    assert.equal(JSON.parse(text(result)).n, n);
  const records = await site.audit('call');
  assert.equal(records[0].server, 'quick');
  assert.equal(new Set(records.map((record) => record.call_id)).size, 66);
});

scenario('an agent that stops reading delays no other, and loses nothing', async (site) => {
  const server = site.fixture('fx');
  const [stalled, other] = [await site.agent(), await site.agent()];
  stalled.lines.pause();
  const large = [1, 2, 3].map((n) => stalled.call('fx__read', { do: 'huge', bytes: 2e6, n }));
  await server.got('tools/call', 3);
  assertOk(await other.call('fx__read'));
  stalled.lines.resume();
  for (const result of await Promise.all(large)) assert.equal(text(result).length, 2e6);
  assert.deepEqual(await site.statuses(), Array(4).fill('ok'));
});

// A program that becomes the fixture server.
const LAUNCHER = `#!/usr/bin/env node\nimport(${JSON.stringify(path.join(FIXTURES, 'server.js'))});\n`;

function writePackage(site, folder) {
  const manifest = { name: 'my-server', version: '1.0.0', bin: 'cli.js' };
  site.write(path.join(folder, 'package.json'), JSON.stringify(manifest));
  site.write(path.join(folder, 'lib.js'), LAUNCHER);
  return site.write(
    path.join(folder, 'cli.js'),
    "#!/usr/bin/env node\nrequire('./lib.js');\n",
    0o755,
  );
}

for (const [bin, modules] of [
  ['.nvm/versions/node/v20.0.0/bin', '../lib/node_modules'],
  ['tools/node_modules/.bin', '..'],
]) {
  scenario(`a launcher in ~/${bin} runs, sandboxed`, async (site) => {
    const folder = site.folder(path.join(site.home, bin));
    writePackage(site, path.join(folder, modules, 'my-server'));
    fs.symlinkSync(`${modules}/my-server/cli.js`, path.join(folder, 'my-server'));
    site.env.PATH = `${folder}:${site.env.PATH}`;
    const { entry } = site.fixture('fx');
    site.configure({ mcpServers: { fx: { command: 'my-server', args: entry.args.slice(1) } } });
    const at = site.write(path.join(site.home, 'letters.txt'), 'private');

    const result = await (await site.agent()).call('fx__read', { do: 'readFile', at });
    assert.match(text(assertOk(result)), /ENOENT|EACCES/);
    assert.deepEqual(await site.statuses(), ['ok']);
  });
}

scenario('a server started with npx works', async (site) => {
  writePackage(site, 'my-server');
  const { entry } = site.fixture('fx');
  const args = ['--yes', '--offline', './my-server', entry.args[1]];
  site.configure({ mcpServers: { fx: { command: 'npx', args } } });
  site.env.PATH += `:${process.env.PATH}`;
  assertOk(await (await site.agent()).call('fx__read'));
  assert.ok(!fs.existsSync(path.join(site.home, '.npm')), 'its cache is in its private HOME');
  assert.deepEqual(await site.statuses(), ['ok']);
});

scenario('a missing launcher shows the PATH searched, and the other servers work', async (site) => {
  site.fixture('fx');
  site.configure({ mcpServers: { absent: { command: 'no-such-launcher' } } });
  const { output } = await site.run(['tools']);
  for (const word of ['fx__read', 'no-such-launcher', site.env.PATH])
    assert.ok(output.includes(word), `${word} is in: ${output}`);
});

scenario('a server that dies at its start is explained by its stderr', async (site) => {
  site.fixture('fx', { startError: 'the licence file is missing' });
  assert.match((await site.run(['tools'])).output, /licence file is missing/);
});
