// A server that reaches outside its grant is stopped by the kernel.
import { spawn, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { BUILD, alive, assert, assertOk, listener, scenario } from '../harness/index.js';
import { noSignalScope } from '../harness/kernel.js';
import { registry } from '../harness/registry.js';

const without = (...features) => [path.join(BUILD, 'tests/launcher-without'), ...features, '--'];
const needsNamespaces = {
  skip:
    spawnSync('unshare', ['-Urm', 'true']).status !== 0 && 'this machine refuses user namespaces',
};

// Has the server perform an action. Gives {value} or {error}.
function prober(agent) {
  return async (action, args) =>
    JSON.parse(assertOk(await agent.call('fx__read', { do: action, ...args })).content[0].text);
}

async function assertStopped(probe, action, args) {
  const outcome = await probe(action, args);
  assert.match(outcome.error ?? 'it worked', /^E[A-Z]+$/, `${action} ${JSON.stringify(args)}`);
}

for (const [kernel, through] of [
  ['on this kernel', []],
  ['without namespaces', without('namespaces')],
]) {
  scenario(`a server stays inside its grant ${kernel}`, async (site, context) => {
    const outside = site.write('../outside/a.txt', 'private');
    const granted = site.write('../granted/a.txt', 'shared');
    const inside = site.write('a.txt', 'its own');
    fs.symlinkSync(outside, path.join(site.workspace, 'link'));
    const tcp = await listener(context);
    const unix = await listener(context, path.join(site.root, 'outside/socket'));
    const victim = spawn('sleep', ['600']);
    context.after(() => victim.kill());
    const { entry } = site.fixture('fx');
    const read = [...entry.sandbox.read, path.dirname(granted)];
    site.configure({ mcpServers: { fx: { sandbox: { read } } } });
    site.addRules({ effect: 'allow', server: 'fx' }); // its first write costs the tool its read-only mark
    const probe = prober(await site.agent({ through }));

    assert.deepEqual(await probe('readFile', { at: inside }), { value: 'its own' });
    assert.deepEqual(await probe('writeFile', { at: inside }), { value: true });
    assert.deepEqual(await probe('readFile', { at: granted }), { value: 'shared' });
    for (const at of [outside, 'link', site.configFile, path.join(site.state, 'store/audit.db')])
      await assertStopped(probe, 'readFile', { at });
    for (const at of [granted, 'link']) await assertStopped(probe, 'writeFile', { at });
    await assertStopped(probe, 'connect', { port: tcp.port });
    await assertStopped(probe, 'connect', { at: unix.path });
    await assertStopped(probe, 'connect', { at: path.join(site.state, 'control.sock') });
    if (!through.length || !noSignalScope) await assertStopped(probe, 'signal', { pid: victim.pid });

    assert.deepEqual(
      [inside, outside, granted].map((file) => fs.readFileSync(file, 'utf8')),
      ['written', 'private', 'shared'],
    );
    assert.deepEqual([tcp.connections, unix.connections, alive(victim.pid)], [0, 0, true]);
    if (!through.length) return;
    assert.match(await site.ok(['status']), /namespace/i);
    assert.match((await site.run(['doctor'], { through })).output, /namespace/i);
    assert.match(JSON.stringify(await site.audit('process')), /namespace/i);
  });
}

scenario('with neither namespaces nor Landlock, only `"sandbox": false` runs', async (site) => {
  const wary = site.fixture('wary');
  site.fixture('bare', {}, { sandbox: false });
  const { output } = await site.run(['tools'], { through: without('namespaces', 'landlock') });
  for (const word of [/bare__read/, /landlock/i, /"sandbox": false/]) assert.match(output, word);
  assert.deepEqual(wary.starts(), []);
});

scenario('`"network": true` opens the network', async (site, context) => {
  const { port } = await listener(context);
  site.fixture('fx', {}, { sandbox: { network: true } });
  assert.deepEqual(await prober(await site.agent())('connect', { port }), { value: true });
});

scenario('a server has a clean environment and a private HOME that persists', async (site) => {
  site.env.UNRELATED_TOKEN = 'not-for-servers';
  const server = site.fixture('fx', {}, { env: { GIVEN: 'yes' } });
  const probe = prober(await site.agent());
  const { env } = server.starts()[0];
  assert.equal(env.GIVEN, 'yes');
  assert.deepEqual(
    Object.keys(env).filter((name) => /UNRELATED|POSTERN_(CONFIG|STATE)/.test(name)),
    [],
  );
  const at = path.join(env.HOME, 'cache.txt');
  assert.deepEqual(await probe('writeFile', { at }), { value: true });
  assert.deepEqual(fs.readdirSync(site.home), []);

  await site.ok(['stop']);
  assert.deepEqual(await prober(await site.agent())('readFile', { at }), { value: 'written' });
});

scenario(
  'a server has a private /tmp',
  async (site) => {
    site.fixture('fx');
    const at = `/tmp/${path.basename(site.root)}.probe`;
    assert.deepEqual(await prober(await site.agent())('writeFile', { at }), { value: true });
    assert.ok(!fs.existsSync(at));
  },
  needsNamespaces,
);

function moveInside(site) {
  site.state = path.join(site.workspace, 'deep/state');
  site.configFile = path.join(site.workspace, 'etc/postern/config.json');
  return site.fixture('fx');
}

scenario(
  'config and state inside the workspace cannot be read, changed or moved',
  async (site) => {
    moveInside(site);
    const config = fs.readFileSync(site.configFile, 'utf8');
    const probe = prober(await site.agent());
    for (const at of [site.configFile, path.join(site.state, 'store/audit.db')])
      assert.ok(!(await probe('readFile', { at })).value, at);
    await assertStopped(probe, 'connect', { at: path.join(site.state, 'control.sock') });
    await probe('writeFile', { at: site.configFile });
    for (const at of ['etc/postern/config.json', 'etc/postern', 'etc', 'deep/state', 'deep'])
      await assertStopped(probe, 'rename', { at });
    assert.equal(fs.readFileSync(site.configFile, 'utf8'), config);
  },
  needsNamespaces,
);

scenario('without namespaces, a workspace that holds the config is refused', async (site) => {
  const server = moveInside(site);
  const { output } = await site.run(['tools'], { through: without('namespaces') });
  assert.match(output, /namespace/i);
  assert.deepEqual(server.starts(), []);
});

scenario('a server starts with npx, which downloads it once', async (site, context) => {
  const { command, args, sandbox } = site.fixture('fx').entry;
  const how = JSON.stringify([command, args, { stdio: 'inherit' }]);
  const start = `require('child_process').spawn(...${how});`;
  const packages = await registry(site, context, 'fx-server', start);
  site.env.npm_config_registry = packages.url;
  site.configure({
    mcpServers: {
      fx: { command: 'npx', args: ['-y', 'fx-server'], sandbox },
    },
  });
  for (let starts = 0; starts < 2; starts++) {
    await site.ok(['call', 'fx__read']);
    await site.ok(['stop']);
  }
  assert.deepEqual([packages.downloads, fs.readdirSync(site.home)], [1, []]);
});
